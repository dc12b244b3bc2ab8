"""`ssl-sweep clean`."""

from typing import Annotated

import typer

from sweep.cli.options import CacheOption

Names = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[NAME]...",
        help="What to free: a name from the list, a kind such as depth, or all",
        show_default=False,
    ),
]


def clean(names: Names = None, cache: CacheOption = None) -> None:
    """Show what the cache holds, or free part of it. What a running sweep uses is kept."""
    from ssl_lib.caches.shards import open_cache
    from sweep.caches.cleaning import free, print_contents

    if names:
        free(open_cache(cache), names)
    else:
        print_contents(open_cache(cache))
