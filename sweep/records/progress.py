"""`progress.json`: what the running command knows and the records do not, for `status`."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, TypedDict

from ssl_lib.io import preemption
from ssl_lib.io.storage import Folder
from sweep.records.presence import present, read_presence

PROGRESS = "progress.json"
SILENCE = 60  # seconds after which a command on another machine is taken to be dead


class Caching(TypedDict):
    stage: str
    done: int
    total: int
    seconds: float


class Progress(TypedDict, total=False):
    phase: Literal["starting", "searching", "evaluating"]
    caching: Caching | None  # in any phase
    waiting: str | None  # for what, if nothing can run
    working: list[str]  # the trials and jobs that have a process
    error: str  # with which the command ended
    was_interrupted: bool
    # For the time that is left:
    trials: int | None  # at most
    slots: int  # trials that run at once
    final_runs: int  # encoders that the final evaluation trains
    ends_at: float  # when the budget does
    last_start_at: float  # when `max_hours` does
    # For `max_hours`, which a requeued command does not start anew:
    was_preempted: bool
    search_began: float
    searched_before: float  # seconds


progress = Progress()  # of this process's command
LASTING = ("trials", "slots", "final_runs")  # these hold until a later command knows better


@contextmanager
def showing_progress(out: Folder) -> Iterator[None]:
    shown: dict[str, Any] = progress  # type: ignore[assignment]
    before = read_progress(out)
    shown.clear()
    shown.update({name: before[name] for name in LASTING if name in before}, phase="starting")
    if before.get("was_preempted") or os.environ.get("SLURM_RESTART_COUNT", "0") != "0":
        if "search_began" in before:
            progress["searched_before"] = before["updated"] - before["search_began"]
        elif "searched_before" in before:
            progress["searched_before"] = before["searched_before"]
    with present(out, PROGRESS, shown.copy):
        try:
            yield
        except (KeyboardInterrupt, SystemExit):
            progress.update({"was_interrupted": True, "was_preempted": preemption.warned.is_set()})
            raise
        except Exception as error:
            progress["error"] = str(error) or type(error).__name__
            raise


def counted(stage: str, amounts: Iterable[int], total: int) -> Iterator[int]:
    """Passes on the numbers of images that a stage reports."""
    started, done = time.monotonic(), 0
    try:
        progress["caching"] = Caching(stage=stage, done=0, total=total, seconds=0)
        for amount in amounts:
            done, seconds = done + amount, time.monotonic() - started
            progress["caching"] = Caching(stage=stage, done=done, total=total, seconds=seconds)
            yield amount
    finally:
        progress["caching"] = None


def read_progress(out: Folder) -> dict[str, Any]:
    return read_presence(out, PROGRESS, SILENCE)
