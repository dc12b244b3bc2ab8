"""The command line, with a file for each command.

A command imports what is slow to load only when it runs, so that `--help` answers at once.
"""

import typer

from sweep.cli import cache, compare, embed, evaluate, export, preview, report, run, train, transfer
from sweep.cli.exit_status import exit_statuses

app = typer.Typer(
    help="Find which self-supervised pretraining gives the best encoder for your images.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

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
):
    app.command()(exit_statuses()(command))
