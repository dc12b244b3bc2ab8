"""`ssl-sweep cache`."""

from typing import Any

from sweep.cli.options import space_command
from sweep.planning.request import Request


@space_command
def cache(request: Request) -> dict[str, Any]:
    """Only build the caches, for every split."""
    from sweep.pipeline.cache import build_caches

    return build_caches(request)
