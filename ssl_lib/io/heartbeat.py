"""Signs that this process is getting on with its work, for a watchdog to read.

Any loop that may run for minutes calls `beat` as it goes round.
"""

from collections.abc import Iterable, Iterator
from typing import TypeVar

Each = TypeVar("Each")
beats = 0


def beat() -> None:
    global beats
    beats += 1


def beating(items: Iterable[Each]) -> Iterator[Each]:
    for item in items:
        beat()
        yield item
