"""`ssl-sweep compare`."""

from typing import Annotated

import typer

from sweep.cli.options import CacheOption, SetOption, option, parse_settings
from sweep.planning.request import Request

Encoders = Annotated[
    list[str],
    typer.Argument(
        metavar="ENCODER...", help="Hugging Face names, exports or sweeps; each may end in :112px"
    ),
]


def compare(
    encoders: Encoders,
    data: Annotated[str, option("--data", "PATH", "The labelled images: a path or s3://…")],
    out: Annotated[str | None, option("--out", "PATH", "Default: runs/compare")] = None,
    cache: CacheOption = None,
    overrides: SetOption = None,
) -> None:
    """Score frozen encoders on your images, with no training and no Ray."""
    from sweep.pipeline.compare import compare_encoders

    compare_encoders(encoders, Request("", data, out, cache, parse_settings(overrides or [])))
