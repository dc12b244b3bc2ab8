"""Lines and progress bars. Nothing here reads markup, so users' text stays text."""

from collections.abc import Iterable
from typing import Any

from rich import progress
from rich.console import Console
from rich.text import Text

from ssl_lib.errors import printable

console = Console(markup=False, highlight=False, emoji=False)
LOGGED_STEPS = 10  # how often progress is printed where a bar cannot be redrawn


def say(label: str, text: str, style: str = "bold") -> None:
    console.print(Text.assemble((f"{label:<11}", style), printable(text)), soft_wrap=True)


def note(text: str) -> None:
    say("Note", text, "bold yellow")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def show(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return "–" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def show_params(params: dict[str, Any]) -> str:
    return " ".join(f"{name}={show(value)}" for name, value in params.items())


def show_progress(name: str, amounts: Iterable[int], total: int, verb: str = "Caching") -> None:
    """Shows a bar while work reports its amounts."""
    bar = progress.Progress(
        progress.TextColumn(f"{verb:<11}{name}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        speed_estimate_period=600,
        disable=not console.is_terminal,
    )
    with bar:
        task, done = bar.add_task(name, total=total), 0
        for amount in amounts:
            bar.advance(task, amount)
            before, done = done, done + amount
            if bar.disable and done * LOGGED_STEPS // total > before * LOGGED_STEPS // total:
                say(verb, f"{name} {done}/{total}")
