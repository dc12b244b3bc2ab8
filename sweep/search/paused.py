"""Keeps the checkpoints of paused trials to a share of the disk."""

from ssl_lib.io.storage import Folder
from ssl_lib.train.history import LAST
from sweep.planning.disk import free_bytes
from sweep.records.trials import Record, trial_folder

SHARE = 0.25  # of the space that would be free without them
IN_A_BUCKET = 100e9  # bytes


class PausedCheckpoints:
    def __init__(self, out: Folder) -> None:
        self.out = out
        self._sizes: dict[str, int] = {}  # by trial; it is the same at every rung

    def is_overfull(self, records: list[Record]) -> bool:
        held = sum(self._size(record) for record in records if record.is_paused)
        return held > (IN_A_BUCKET if self.out.is_remote else SHARE * (held + free_bytes(self.out)))

    def _size(self, record: Record) -> int:
        if record.trial not in self._sizes:
            file = trial_folder(self.out, record.trial).entries().get(LAST)
            self._sizes[record.trial] = file.size if file else 0
        return self._sizes[record.trial]
