"""Notices when trial after trial fails alike, so that a sweep does not spend itself on a fault."""

import re

from ssl_lib.errors import some
from sweep.records.trials import Record

# Failures in a row that stop a sweep. Once a trial has worked, bad settings are the likelier cause.
AT_FIRST, LATER = 5, 10
WORKED = ("completed", "pruned", "diverged")


class FailureStreak:
    def __init__(self, records: list[Record]) -> None:
        self._has_worked = any(record.status in WORKED for record in records)
        # These are not counted again, or a grid could never get past a corner that always fails.
        self._retried = {record.trial for record in records if record.status == "failed"}
        self._failed: list[Record] = []

    def follow(self, record: Record) -> None:
        """A trial that gets further than they all did shows that the fault is not everywhere."""
        if record.status == "failed":
            if record.trial not in self._retried and not self.is_too_long:
                self._failed = [*(x for x in self._failed if are_alike(x, record)), record]
        elif record.status in WORKED:
            self._has_worked, self._failed = True, []
        elif record.status == "running" and all(is_further(record, x) for x in self._failed):
            self._failed = []

    @property
    def is_too_long(self) -> bool:
        return len(self._failed) >= (LATER if self._has_worked else AT_FIRST)

    def error(self) -> Exception:
        trials = some([record.trial for record in self._failed])
        return ChildProcessError(
            f"The sweep has stopped, because trials {trials} failed alike, one after another: "
            f"{self._failed[-1].reason}\nEach has an error.txt. The same command carries on."
        )


def is_further(one: Record, other: Record) -> bool:
    return len(one.history) > len(other.history)


def are_alike(one: Record, other: Record) -> bool:
    """Sizes, addresses and other numbers may differ."""
    first, second = (re.sub(r"0x[\da-f]+|[\d.]+", "", x.reason or "") for x in (one, other))
    return first == second
