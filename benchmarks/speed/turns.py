"""Contestants in processes of their own, which take turns on the machine.

Between its turns a contestant is frozen with its loader's workers. They can then neither take
another's time, nor fill their queue for nothing.
"""

import logging
import os
import signal
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, closing
from logging.handlers import BufferingHandler
from multiprocessing import get_context, set_start_method
from multiprocessing.connection import Connection

import torch

from benchmarks.speed.figures import warn
from ssl_lib.device.heap import keep_freed_memory

TRAIN, GIVE_BACK = range(2)
Turn = Callable[[], int]  # trains for some steps, and returns how many images they had
Entry = Callable[[], Turn]  # sets one up in its own process


def race(
    contestants: dict[str, Sequence[Entry]],
    rounds: int,
    warm_up_together: bool,
    hoarders: Collection[str] = (),
) -> dict[str, list[float]]:
    """Images a second in each round. The entries of one contestant run side by side.

    `hoarders` would keep too much memory between their turns. They give it back after each, and so
    warm up again before the next.
    """

    def turn_of(name: str) -> float:
        if name in hoarders:
            rate_of(jobs[name])
        rate = rate_of(jobs[name])
        for runner in jobs[name] if name in hoarders else ():
            runner.start(GIVE_BACK)
            runner.finish()
        return rate

    with ExitStack() as stack:
        jobs = {
            name: [stack.enter_context(closing(Runner(entry))) for entry in entries]
            for name, entries in contestants.items()
        }
        everyone = [runner for runners in jobs.values() for runner in runners]
        for runner in everyone:
            runner.finish()
        if warm_up_together:
            rate_of(everyone)
        for name in () if warm_up_together else jobs.keys() - {*hoarders}:
            rate_of(jobs[name])
        rates = [{name: turn_of(name) for name in jobs} for _ in range(rounds)]
    return {name: [each[name] for each in rates] for name in contestants}


def rate_of(runners: "list[Runner]") -> float:
    started = time.perf_counter()
    for runner in runners:
        runner.start()
    return sum(runner.finish() for runner in runners) / (time.perf_counter() - started)


class Runner:
    def __init__(self, entry: Entry) -> None:
        self.pipe, theirs = get_context("spawn").Pipe()
        self.process = get_context("spawn").Process(target=serve, args=(entry, theirs))
        self.process.start()
        theirs.close()

    def start(self, order: int = TRAIN) -> None:
        os.killpg(self.process.pid, signal.SIGCONT)
        self.pipe.send(order)

    def finish(self) -> int:
        try:
            images, warnings = self.pipe.recv()
        except EOFError:
            raise ChildProcessError(
                "A contestant died: of no memory, if it printed no error."
            ) from None
        os.killpg(self.process.pid, signal.SIGSTOP)
        for text in warnings:  # such as that a fast step has been given up
            warn(text)
        return images

    def close(self) -> None:
        is_main = self.process.is_alive() and os.getpgid(self.process.pid) == self.process.pid
        if is_main:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.join()


def serve(entry: Entry, pipe: Connection) -> None:
    os.setpgid(0, 0)
    set_start_method("fork", force=True)  # for a loader's workers, as in a script on Linux
    logging.getLogger("ssl_lib").addHandler(logged := BufferingHandler(capacity=1000))
    turn, images = entry(), 0
    while True:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        pipe.send((images, [record.getMessage() for record in logged.buffer]))
        logged.flush()
        if pipe.recv() == TRAIN:
            images = turn()
        else:
            keep_freed_memory()
