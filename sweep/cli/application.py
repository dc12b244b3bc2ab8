"""The command line: its options, and the exit status for each way that a command can end."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from ssl_lib.errors import Diverged, InputError, StorageError
from sweep.pipeline import execute
from sweep.planning.plan import Request
from sweep.space.loading import error_context
from sweep.space.reading import read_yaml

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130

app = typer.Typer(
    help="Find which self-supervised pretraining gives the best encoder for your images.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


def option(name: str, metavar: str | None, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, show_default=False)


SpaceFile = Annotated[
    str, typer.Argument(metavar="SPACE", help="A YAML file, or a shipped space such as dropout")
]
SweepFolder = Annotated[str, typer.Argument(metavar="OUT", help="A sweep's folder")]
EncoderFile = Annotated[
    str, typer.Argument(metavar="ENCODER", help="An export, a sweep's folder or a trial's")
]
Overwrite = Annotated[bool, option("--overwrite", None, "Replace what is there")]
Data = Annotated[
    str | None, option("--data", "PATH", "The images: a path or s3://…; sets data.source")
]
Out = Annotated[str | None, option("--out", "PATH", "The sweep's folder; default runs/NAME")]
Cache = Annotated[str | None, option("--cache", "PATH", "Default: your cache directory")]
Set = Annotated[list[str] | None, option("--set", "KEY=VALUE", "Fix a setting; repeatable")]
Demo = Annotated[bool, option("--demo", None, "Shrink to minutes, on built-in scenes")]
DryRun = Annotated[bool, option("--dry-run", None, "Check and print the plan; start nothing")]
Address = Annotated[
    str | None,
    option("--address", "HOST:PORT", "Default: the running Ray cluster, else an embedded one"),
]


def parse_settings(overrides: list[str]) -> dict[str, Any]:
    settings = {}
    for override in overrides:
        name, equals, value = override.partition("=")
        with error_context(f"--set {override}"):
            if not equals or not value.strip():
                raise InputError("Write KEY=VALUE, as in --set train.epochs=100.")
            settings[name.strip()] = read_yaml(value)
    return settings


@contextmanager
def exit_statuses() -> Iterator[None]:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        yield
    except InputError as error:
        raise leave(BAD_INPUT, f"Error: {error}") from None
    except StorageError as error:
        raise leave(
            FAILED, f"Error: {error} Once that is mended, the same command carries on."
        ) from None
    except (OSError, MemoryError) as error:
        raise leave(FAILED, f"Error: {error}") from None
    except Diverged as error:
        raise leave(FAILED, f"Error: {error}. Try a lower transfer.lr.") from None
    except KeyboardInterrupt:
        raise leave(INTERRUPTED, "Interrupted. The same command carries on from here.") from None


def command(name: str, help: str, perform: Callable[[Request], Any]) -> None:
    @app.command(name, help=help)
    def invoke(
        space: SpaceFile,
        data: Data = None,
        out: Out = None,
        cache: Cache = None,
        overrides: Set = None,
        demo: Demo = False,
        dry_run: DryRun = False,
        address: Address = None,
    ) -> None:
        with exit_statuses():
            settings = parse_settings(overrides or [])
            summary = perform(Request(space, data, out, cache, settings, demo, address, dry_run))
        if summary and summary["status"] == "failed":
            raise leave(FAILED, "Error: no trial finished.")


def leave(status: int, message: str) -> typer.Exit:
    typer.echo(message, err=True)
    return typer.Exit(status)


command("run", "Cache, search, evaluate and report. With the same --out, it resumes.", execute.run)
command("cache", "Only build the caches, for every split.", execute.cache)
command("train", "Train one trial in this process, from existing caches.", execute.train)
command("preview", "Write preview.png: photos, depth and training views.", execute.preview)


@app.command(help="Give a sweep's best trials, or one trial, the final evaluation.")
def evaluate(
    out: SweepFolder,
    trial: Annotated[str | None, option("--trial", "ID", "This trial, and its baseline")] = None,
    data: Annotated[str | None, option("--data", "PATH", "The images, if they have moved")] = None,
    cache: Annotated[str | None, option("--cache", "PATH", "Default: the sweep's own")] = None,
    overrides: Set = None,
    dry_run: DryRun = False,
    address: Address = None,
) -> None:
    with exit_statuses():
        settings = parse_settings(overrides or [])
        execute.evaluate(Request(out, data, None, cache, settings, False, address, dry_run), trial)


@app.command(help="Rebuild report.html, also while the sweep runs.")
def report(out: SweepFolder) -> None:
    with exit_statuses():
        execute.report(out)


@app.command(help="Write a sweep's best encoder for torchvision and timm, with a model card.")
def export(
    out: SweepFolder,
    to: Annotated[str, option("--to", "DIR", "The folder to write")],
    trial: Annotated[str | None, option("--trial", "ID", "This trial, and not the best")] = None,
    rgb: Annotated[bool, option("--rgb", None, "Drop the depth channel")] = False,
    overwrite: Overwrite = False,
) -> None:
    with exit_statuses():
        from sweep.cli.export import export

        export(out, to, trial, rgb, overwrite)


@app.command(help="Write the features of images to Parquet.")
def embed(
    encoder: EncoderFile,
    data: Annotated[str, option("--data", "PATH", "An image, a folder or a Parquet data set")],
    to: Annotated[str, option("--to", "FILE", "The Parquet file to write")],
    cache: Cache = None,
    overrides: Set = None,
    overwrite: Overwrite = False,
) -> None:
    with exit_statuses():
        from sweep.cli.embed import embed

        embed(encoder, data, to, cache, parse_settings(overrides or []), overwrite)


@app.command(help="Fine-tune an encoder for detection or segmentation. It resumes.")
def transfer(
    encoder: EncoderFile,
    task: Annotated[str, option("--task", "TASK", "detect, instance or semantic")],
    data: Annotated[str, option("--data", "PATH", "VOC, COCO, LVIS, Cityscapes, ADE20K or scenes")],
    out: Annotated[str | None, option("--out", "PATH", "Default: runs/transfer-TASK-HASH")] = None,
    overrides: Set = None,
    dry_run: DryRun = False,
) -> None:
    with exit_statuses():
        from sweep.cli.embed import transfer

        transfer(encoder, task, data, out, parse_settings(overrides or []), dry_run)
