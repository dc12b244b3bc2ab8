"""The arguments and options that several commands share."""

from collections.abc import Callable, Collection
from typing import Annotated, Any

import typer

from ssl_lib.config.keys import declared_keys, nest, parse_all
from ssl_lib.errors import InputError, error_context
from sweep.cli.exit_status import FAILED, leave
from sweep.planning.request import Request
from sweep.space.reading import read_yaml


def option(name: str, metavar: str | None, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, show_default=False)


SpaceFile = Annotated[
    str, typer.Argument(metavar="SPACE", help="A YAML file, or a shipped space such as dropout")
]
SweepFolder = Annotated[str, typer.Argument(metavar="OUT", help="A sweep's folder")]
EncoderFile = Annotated[
    str,
    typer.Argument(metavar="ENCODER", help="A Hugging Face name, an export, a sweep or a trial"),
]
OverwriteOption = Annotated[bool, option("--overwrite", None, "Replace what is there")]
DataOption = Annotated[
    str | None, option("--data", "PATH", "The images: a path or s3://…; sets data.source")
]
OutOption = Annotated[str | None, option("--out", "PATH", "The sweep's folder; default runs/NAME")]
CacheOption = Annotated[str | None, option("--cache", "PATH", "Default: your cache directory")]
SetOption = Annotated[list[str] | None, option("--set", "KEY=VALUE", "Fix a setting; repeatable")]
DemoOption = Annotated[bool, option("--demo", None, "Shrink to minutes, on built-in scenes")]
DryRunOption = Annotated[bool, option("--dry-run", None, "Check and print the plan; start nothing")]
AddressOption = Annotated[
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


def sections_of(overrides: list[str] | None, allowed: Collection[str]) -> dict[str, Any]:
    """Checks `--set` for a command that takes only the `allowed` keys, and nests it."""
    settings = parse_settings(overrides or [])
    with error_context("--set"):
        parsed = parse_all(settings, declared_keys())
        for name in parsed.keys() - allowed:
            raise InputError(f"{name} has no effect here. Allowed: {', '.join(allowed)}.")
    return nest(parsed)


def space_command(perform: Callable[[Request], Any]) -> Callable[..., None]:
    """Gives a function of a `Request` the options of every command that takes a space."""

    def command(
        space: SpaceFile,
        data: DataOption = None,
        out: OutOption = None,
        cache: CacheOption = None,
        overrides: SetOption = None,
        demo: DemoOption = False,
        dry_run: DryRunOption = False,
        address: AddressOption = None,
    ) -> None:
        settings = parse_settings(overrides or [])
        summary = perform(Request(space, data, out, cache, settings, demo, address, dry_run))
        if summary and summary["status"] == "failed":
            raise leave(FAILED, "Error: no trial finished.")

    command.__name__, command.__doc__ = perform.__name__, perform.__doc__
    return command
