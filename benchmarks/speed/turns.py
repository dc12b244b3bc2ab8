"""Contestants in processes of their own, which take turns on the machine.

Between its turns a contestant is frozen with its loader's workers. They can then neither take
another's time, nor fill their queue for nothing.
"""

import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from multiprocessing import get_context, set_start_method
from multiprocessing.connection import Connection

import torch

Turn = Callable[[], int]  # trains for some steps, and returns how many images they had
Entry = Callable[[], Turn]  # sets one up in its own process


def race(
    contestants: dict[str, Sequence[Entry]], rounds: int, warm_up_together: bool
) -> dict[str, list[float]]:
    """Images a second in each round. The entries of one contestant run side by side."""
    with ExitStack() as stack:
        teams = {
            name: [stack.enter_context(closing(Runner(entry))) for entry in entries]
            for name, entries in contestants.items()
        }
        everyone = [runner for team in teams.values() for runner in team]
        for runner in everyone:
            runner.finish()
        for team in [everyone] if warm_up_together else teams.values():
            rate_of(team)
        rates = [{name: rate_of(team) for name, team in teams.items()} for _ in range(rounds)]
    return {name: [each[name] for each in rates] for name in contestants}


def rate_of(team: "list[Runner]") -> float:
    started = time.perf_counter()
    for runner in team:
        runner.start()
    return sum(runner.finish() for runner in team) / (time.perf_counter() - started)


class Runner:
    def __init__(self, entry: Entry) -> None:
        self.pipe, theirs = get_context("spawn").Pipe()
        self.process = get_context("spawn").Process(target=serve, args=(entry, theirs))
        self.process.start()
        theirs.close()

    def start(self) -> None:
        os.killpg(self.process.pid, signal.SIGCONT)
        self.pipe.send(None)

    def finish(self) -> int:
        try:
            images = self.pipe.recv()
        except EOFError:
            raise SystemExit(
                "A contestant died. If it printed no error, it ran out of memory: all of them keep "
                "theirs between turns, which at 128 px on CPUs takes about 20 GB."
            ) from None
        os.killpg(self.process.pid, signal.SIGSTOP)
        return images

    def close(self) -> None:
        leads = self.process.is_alive() and os.getpgid(self.process.pid) == self.process.pid
        if leads:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.join()


def serve(entry: Entry, pipe: Connection) -> None:
    os.setpgid(0, 0)
    set_start_method("fork", force=True)  # for a loader's workers, as in a script on Linux
    turn, images = entry(), 0
    while True:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        pipe.send(images)
        pipe.recv()
        images = turn()
