"""The command line, with a file for each command.

A command imports what is slow to load only when it runs, so that `--help` answers at once.
"""

from importlib.metadata import version
from typing import Annotated

import typer

from sweep.cli import (
    cache,
    clean,
    compare,
    doctor,
    embed,
    evaluate,
    export,
    preview,
    report,
    run,
    status,
    train,
    transfer,
)
from sweep.cli.exit_status import exit_statuses

app = typer.Typer(
    help="Find which self-supervised pretraining gives the best encoder for your images.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


def print_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"ssl-sweep {version('ssl-sweep')}")
        raise typer.Exit


VERSION = typer.Option("--version", help="Print the version", callback=print_version, is_eager=True)


@app.callback()
def main(_: Annotated[bool, VERSION] = False) -> None:
    pass


for command in (
    run.run,
    compare.compare,
    cache.cache,
    train.train,
    preview.preview,
    evaluate.evaluate,
    report.report,
    export.export,
    embed.embed,
    transfer.transfer,
    status.status,
    doctor.doctor,
    clean.clean,
):
    app.command()(exit_statuses()(command))
