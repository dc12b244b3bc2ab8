"""`ssl-sweep doctor`."""

from typing import Annotated

import typer

from sweep.cli.exit_status import FAILED
from sweep.cli.options import AddressOption, CacheOption, option


def doctor(
    out: Annotated[str | None, option("--out", "PATH", "Where sweeps go; default runs")] = None,
    cache: CacheOption = None,
    address: AddressOption = None,
) -> None:
    """Check this machine, and the cluster if there is one, and say how to mend what is wrong."""
    from sweep.pipeline.doctor import diagnose

    if diagnose(address, cache, out):
        raise typer.Exit(FAILED)
