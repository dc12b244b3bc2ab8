"""Counts the work of a long phase, such as hashing, so that it can be shown while it lasts.

Nothing is shown unless the application has set `Progress.display`.
"""

import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, field
from statistics import median
from typing import ClassVar, Self, TypeVar

from ssl_lib.io.storage import REQUESTS

QUIET_SECONDS = 2.0  # a phase that is shorter than this is never shown
BYTES_AT_ONCE = 2**28  # that the threads of one phase may hold between them
LARGEST_BATCH, BLOCK = 64, 4096  # items that a thread takes at once, and between changes of plan
TIMED = 5  # items of each block
PYTHON_SECONDS = 60e-6  # of an item's time, about this much holds the GIL

Each = TypeVar("Each")
Result = TypeVar("Result")


@dataclass
class Progress:
    """One phase, as a context manager. Without a `total`, only its count is shown."""

    # It is called in a thread of its own, and returns once the phase has `ended`.
    display: ClassVar[Callable[["Progress"], None] | None] = None

    verb: str
    noun: str
    total: int | None = None
    done: int = 0
    started: float = field(default_factory=time.monotonic)
    ended: threading.Event = field(default_factory=threading.Event)

    def __enter__(self) -> Self:
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.ended.set()
        self._watcher.join()

    def _watch(self) -> None:
        self.ended.wait(QUIET_SECONDS)
        if Progress.display and self.total != 0 and self.seconds >= QUIET_SECONDS:
            Progress.display(self)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def advance(self, amount: int = 1) -> None:
        """It stops a thread that is still at work after an error or Ctrl-C has ended the phase."""
        if self.ended.is_set():
            raise CancelledError
        self.done += amount

    def map(
        self,
        function: Callable[[Each], Result],
        items: Sequence[Each],
        threads: int = REQUESTS,
        amount: int = 1,
    ) -> list[Result]:
        """Concurrently, advancing by `amount` for each item. The results are in order."""

        def counted(item: Each) -> Result:
            result = function(item)
            self.advance(amount)
            return result

        size = min(LARGEST_BATCH, 1 + len(items) // (LARGEST_BATCH * threads))
        batches = (items[start : start + size] for start in range(0, len(items), size))
        with ThreadPoolExecutor(threads) as pool:
            try:
                results = pool.map(lambda batch: [*map(counted, batch)], batches)
                return [result for batch in results for result in batch]
            except BaseException:
                self.ended.set()
                pool.shutdown(cancel_futures=True)
                raise

    def run(self, function: Callable[[Each], None], items: Sequence[Each], threads: int) -> None:
        """On as many of `threads` as a few timed items show to be of use.

        Threads speed up large files and slow disks. With small files on a fast disk, they would
        spend most of their time handing one another the GIL.
        """

        def timed(item: Each) -> float:
            started = time.perf_counter()
            function(item)
            self.advance()
            return time.perf_counter() - started

        for start in range(0, len(items), BLOCK):
            block = items[start : start + BLOCK]
            useful = int(median(map(timed, block[:TIMED])) / PYTHON_SECONDS)
            self.map(function, block[TIMED:], max(1, min(useful, threads)))


def tracked(items: Collection[Each], verb: str, noun: str) -> Iterator[Each]:
    """The items, for a loop that is a phase."""
    with Progress(verb, noun, len(items)) as progress:
        for item in items:
            yield item
            progress.done += 1


def concurrently(
    function: Callable[[Each], Result],
    items: Sequence[Each],
    verb: str,
    noun: str,
    threads: int = REQUESTS,
) -> list[Result]:
    """`Progress.map`, as a phase of its own."""
    with Progress(verb, noun, len(items)) as progress:
        return progress.map(function, items, threads)


def threads_for(bytes_each: int) -> int:
    """As many as are useful, or fewer if each has to hold so much."""
    return max(1, min(REQUESTS, BYTES_AT_ONCE // (bytes_each or 1)))
