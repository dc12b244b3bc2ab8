"""Limits how often the derived files are rewritten, to save the driver's time."""

import time
from collections.abc import Callable

MIN_PAUSE = 30.0  # seconds between rewrites
DUTY = 0.02  # the most of the driver's time that they may take


class Throttle:
    def __init__(self) -> None:
        self._due = 0.0

    def run_if_due(self, write: Callable[[], object]) -> None:
        started = time.monotonic()
        if started >= self._due:
            write()
            self._due = started + max(MIN_PAUSE, (time.monotonic() - started) / DUTY)
