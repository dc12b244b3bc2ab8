"""Lines and progress bars. Nothing here reads markup, so users' text stays text."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from rich import progress
from rich.console import Console
from rich.text import Text

from ssl_lib.errors import printable
from ssl_lib.io.progress import Progress

console = Console(markup=False, highlight=False, emoji=False)
LOGGED_STEPS = 10  # how often progress is printed where a bar cannot be redrawn
LOGGED_SECONDS, REDRAWN_SECONDS = 10, 0.2  # between the lines of a phase, and between its bars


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


def show_phase(phase: Progress) -> None:
    """Follows a long phase of planning to its end, with a bar or else with lines for a log."""
    if not console.is_terminal:
        while not phase.ended.is_set():
            say(phase.verb, describe_phase(phase))
            phase.ended.wait(LOGGED_SECONDS)
    else:
        verb = progress.TextColumn(f"{phase.verb:<10}", "bold")
        text = progress.TextColumn("{task.description}", markup=False)
        columns = verb, progress.BarColumn(20), text
        with progress.Progress(*columns, console=console, transient=True) as bar:
            task = bar.add_task(describe_phase(phase), total=phase.total, completed=phase.done)
            while not phase.ended.wait(REDRAWN_SECONDS):
                bar.update(task, description=describe_phase(phase), completed=phase.done)
    say(phase.verb, describe_phase(phase))


def describe_phase(phase: Progress) -> str:
    done, total, seconds = phase.done, phase.total, phase.seconds
    amount = f"{done:,} of {total:,} " if total else f"{done:,} " * bool(done)
    text = f"{amount}{printable(phase.noun)}, {timedelta(seconds=round(seconds))}"
    if phase.ended.is_set():
        return f"{text} in all"
    if total and done:
        return f"{text} so far, about {timedelta(seconds=round(seconds * (total / done - 1)))} left"
    return f"{text} so far"


Progress.display = show_phase
