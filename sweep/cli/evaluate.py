"""`ssl-sweep evaluate`."""

from typing import Annotated

from sweep.cli.options import (
    AddressOption,
    DryRunOption,
    SetOption,
    SweepFolder,
    option,
    parse_settings,
)
from sweep.planning.request import Request


def evaluate(
    out: SweepFolder,
    trial: Annotated[str | None, option("--trial", "ID", "This trial, and its baseline")] = None,
    data: Annotated[str | None, option("--data", "PATH", "The images, if they have moved")] = None,
    cache: Annotated[str | None, option("--cache", "PATH", "Default: the sweep's own")] = None,
    overrides: SetOption = None,
    dry_run: DryRunOption = False,
    address: AddressOption = None,
) -> None:
    """Give a sweep's best trials, or one trial, the final evaluation."""
    from sweep.pipeline.evaluate import evaluate_sweep

    settings = parse_settings(overrides or [])
    evaluate_sweep(Request(out, data, None, cache, settings, False, address, dry_run), trial)
