"""Prints a measurement with its spread, and whether its median meets its target."""

import time
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any

shown: list[dict[str, Any]] = []  # all that this process has printed, for `make gpu-check`


def warn(text: str) -> None:
    shown.append({"warning": text})
    print(f"  Warning: {text}", flush=True)


def heading(text: str) -> None:
    shown.append({"heading": text})
    print(f"\n{text}", flush=True)


def show(
    name: str,
    values: Sequence[float],
    form: str,
    least: float | None = None,
    most: float | None = None,
) -> None:
    middle, verdict = median(values), ""
    figure = form.format(middle)
    if len(values) > 1:
        figure += f" ({form.format(min(values))} to {form.format(max(values))})"
    if least is not None:
        verdict = f"at least {form.format(least)}: {'met' if middle >= least else 'MISSED'}"
    if most is not None:
        verdict = f"at most {form.format(most)}: {'met' if middle <= most else 'MISSED'}"
    shown.append({"name": name, "median": middle, "values": list(values), "target": verdict})
    print(f"  {name:<48} {figure:<34} {verdict}".rstrip(), flush=True)


def rates(work: Callable[[], None], images: int, rounds: int) -> list[float]:
    """Images a second, in each of several rounds of the same work."""
    measured = []
    for _ in range(rounds):
        started = time.perf_counter()
        work()
        measured.append(images / (time.perf_counter() - started))
    return measured


def ratios(ours: Sequence[float], theirs: Sequence[float]) -> list[float]:
    """Round by round, so that a slow spell of the machine cancels."""
    return [a / b for a, b in zip(ours, theirs, strict=True)]
