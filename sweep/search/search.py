"""The driver's side of a search: which trial is next, which goes on, and what is recorded."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ssl_lib.config.resolve import effective_settings
from ssl_lib.config.settings import Config
from ssl_lib.evaluate.metrics.base import Metric
from ssl_lib.io.storage import Folder
from ssl_lib.train.history import LAST
from sweep.cluster.retries import RETRIED_ON_WHOLE_GPU, RetryPolicy
from sweep.records.trials import UNFINISHED, Record, load_records, trial_folder, write_record
from sweep.registry import SCHEDULERS
from sweep.search.proposer import Proposer
from sweep.search.worker import ERROR, FAULTS, TrialJob, TrialUpdate
from sweep.space.space import Space

log = logging.getLogger(__name__)


class Search:
    """The records are its only lasting state, so a new one on the same folder carries on."""

    def __init__(
        self,
        space: Space,
        metric: Metric,
        out: Folder,
        pin: Callable[[Config], Config] | None = None,
    ) -> None:
        """`pin` names a trial's weights in a form that means the same on every worker."""
        self.space, self.metric, self.out, self.pin = space, metric, out, pin
        self.records = load_records(out)
        self.callbacks: list[Callable[[Record], None]] = []
        self._waiting = [r for r in self.records if r.status in UNFINISHED or r.is_retryable]
        for record in self._waiting:
            record.status, record.reason = "interrupted", None
        self._proposer = Proposer(space, metric, len(self.records))
        self._first_start: float | None = None
        self._retries, self._lost = RetryPolicy(), set[str]()
        # A fault of the storage or of a GPU, for which no trial is blamed.
        self.fault: Exception | None = None
        # Trials that ran out of memory on a shared GPU. No other starts while there are any.
        self.needs_whole_gpu: list[Record] = []
        self._only: set[str] | None = None

    @property
    def trials_left(self) -> int | None:
        cap = self.space.run_cap
        return cap and len(self._waiting) + max(0, cap - len(self.records))

    def start_next(self) -> Record | None:
        """An unfinished trial, or else a new one; None when the search is over."""
        now, hours = time.time(), self.space.strategy.max_hours
        self._first_start = self._first_start or now
        was_lost = bool(self._waiting) and self._waiting[0].trial in self._lost
        is_late = hours and now - self._first_start > hours * 3600 and not was_lost
        if self.fault or self.needs_whole_gpu or self.trials_left == 0 or is_late:
            return None
        if self._only and not (self._waiting and self._waiting[0].trial in self._only):
            return None
        if self._waiting:
            record = self._waiting.pop(0)
            record.status, record.reason, record.ended = "running", None, None
            record.settings = effective_settings(self.space.config(record.params))
            folder = trial_folder(self.out, record.trial)
            folder.delete(ERROR)
            if record.history and not folder.has(LAST):
                log.warning("Trial %s has lost its %s, so it starts again.", record.trial, LAST)
        elif (params := self._proposer.propose(self.records)) is not None:
            number = int(self.records[-1].trial) + 1 if self.records else 0
            settings = effective_settings(self.space.config(params))
            record = Record(f"{number:04}", params, settings, started=now)
            self.records.append(record)
        else:
            return None
        self._store(record)
        return record

    @contextmanager
    def retrying_on_whole_gpus(self) -> Iterator[None]:
        """Within this, only the deferred trials start, and they do so even after `max_hours`."""
        self._waiting[:0], self.needs_whole_gpu = (again := self.needs_whole_gpu), []
        self._only = {record.trial for record in again}
        self._lost |= self._only
        try:
            yield
        finally:
            self._only = None

    def job(self, record: Record) -> TrialJob:
        config = self.space.config(record.params)
        config = self.pin(config) if self.pin else config
        rungs = self.space.strategy.early_terminate.rungs(config.train.epochs)
        return TrialJob(config, trial_folder(self.out, record.trial), self.metric, rungs)

    def report(self, record: Record, update: TrialUpdate) -> None:
        """Records a trial's progress. It should go on if its status is still `running`."""
        is_new = len(update.history or ()) > len(record.history)
        why_slower = update.ran_on.get("why_slower")
        if why_slower and why_slower != record.ran_on.get("why_slower"):
            log.warning("Trial %s: %s", record.trial, why_slower)
        update.apply_to(record)

        at_rung = is_new and record.history[-1]["epoch"] in self.job(record).rungs
        if update.reason and not update.outcome:
            log.warning("%s", update.reason)
        if update.outcome in FAULTS:
            self.fault = self.fault or FAULTS[update.outcome](update.reason)
            self._suspend(record, update.reason)
        elif update.outcome:
            self._end(record, update.outcome, update.reason)
        elif at_rung and self._should_prune(record):
            self._end(record, "pruned", None)
        else:
            self._store(record)

    def defer_to_whole_gpu(self, record: Record, update: TrialUpdate) -> None:
        """In place of `report`, for a trial that has run out of its share of a GPU's memory."""
        update.apply_to(record)
        self.needs_whole_gpu.append(record)
        self._suspend(record, RETRIED_ON_WHOLE_GPU)

    def lost(self, record: Record, error: object) -> None:
        """A running trial's process has died."""
        if reason := self._retries.reason_to_give_up(record.trial, len(record.history), error):
            trial_folder(self.out, record.trial).write(ERROR, str(error).encode())
            self._end(record, "failed", f"{reason}; {ERROR} has Ray's error")
        else:
            self._lost.add(record.trial)
            self._waiting.insert(0, record)
            self._suspend(record, "its process or its node was lost")

    def interrupt(self) -> None:
        for record in self.records:
            if record.status in UNFINISHED:
                self._suspend(record, record.reason)

    def _suspend(self, record: Record, reason: str | None) -> None:
        record.status, record.reason, record.ended = "interrupted", reason, time.time()
        self._store(record)

    def _should_prune(self, record: Record) -> bool:
        keys, settings = self.space.compared, self.space.strategy.early_terminate
        group = [other for other in self.records if other.group(keys) == record.group(keys)]
        if self.metric.is_knn:
            group = [other for other in group if self._knn_class(other) == self._knn_class(record)]
        return SCHEDULERS[settings.type or "hyperband"](record, group, self.metric, settings)

    def _knn_class(self, record: Record) -> str | None:
        """kNN can rank trials only within one of these. Most methods share the class None."""
        code = self.space.methods.get(record.settings["ssl.method"])
        return code.name if code and not code.load().suits_knn else None

    def _end(self, record: Record, status: str, reason: str | None) -> None:
        record.status, record.reason, record.ended = status, reason, time.time()
        self._store(record)
        if status in ("pruned", "diverged"):
            trial_folder(self.out, record.trial).delete(LAST)

    def _store(self, record: Record) -> None:
        write_record(trial_folder(self.out, record.trial), record)
        for callback in self.callbacks:
            callback(record)
