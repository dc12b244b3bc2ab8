"""A warning that the machine is about to be taken away, which leaves a trial time to save."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

warned = threading.Event()
deferrals = 0  # the blocks of `deferring` that this process is in


class Preempted(KeyboardInterrupt):
    """What can be saved has been saved, and the work should now end as it does for Ctrl-C."""


def warn(*_: object) -> None:
    """A signal handler. It interrupts at once, unless something has to be saved first."""
    warned.set()
    if not deferrals:
        raise Preempted


@contextmanager
def deferring() -> Iterator[None]:
    """For work that watches `warned` itself. If that ends first, the interruption follows it."""
    global deferrals
    deferrals += 1
    try:
        yield
    finally:
        deferrals -= 1
    if warned.is_set():
        raise Preempted
