"""The driver's side of a search: which trial is next, which goes on, and what is recorded."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ssl_lib.config.resolve import effective_settings
from ssl_lib.config.settings import Config
from ssl_lib.errors import as_utf8
from ssl_lib.evaluate.metrics.base import Metric
from ssl_lib.io.storage import Folder
from ssl_lib.train.history import LAST, saved_step
from sweep.cluster.heartbeats import timeouts
from sweep.cluster.retries import RETRIED_ON_WHOLE_GPU, RetryPolicy
from sweep.records.priors import stored_priors
from sweep.records.trials import (
    UNFINISHED,
    Record,
    load_records,
    new_trial_id,
    trial_folder,
    write_record,
)
from sweep.search.failures import FailureStreak
from sweep.search.paused import PausedCheckpoints
from sweep.search.promotion import Deadline, DeadlineOf, Promoter
from sweep.search.proposer import Proposer
from sweep.search.schedulers.asha import should_prune_for_good
from sweep.search.worker import ERROR, FAULTS, TrialJob, TrialUpdate
from sweep.space.space import Params, Space

STREAMS = (
    "streams its images, as its node has no room for them under data.max_unpacked_gb. If old "
    "arrays fill that room, `ssl-sweep clean arrays` frees it."
)
log = logging.getLogger(__name__)


class Search:
    """The records are its only lasting state, so a new one on the same folder carries on."""

    def __init__(
        self,
        space: Space,
        metric: Metric,
        out: Folder,
        pin: Callable[[Config], Config] | None = None,
        deadline: DeadlineOf | None = None,
    ) -> None:
        """`pin` names a trial's weights in a form that means the same on every worker.

        `deadline` says what the budget has left for the search.
        """
        self.space, self.metric, self.out, self.pin = space, metric, out, pin
        self._within_budget = deadline
        self.records = load_records(out)
        self.callbacks: list[Callable[[Record], None]] = []
        self._failures = FailureStreak(self.records)
        retries = [] if self._is_spent else [x for x in self.records if x.is_retryable]
        self._waiting = [x for x in self.records if x.status in UNFINISHED or x in retries]
        for record in self._waiting:
            record.status, record.reason = "interrupted", None
        self._proposer = Proposer(space, metric, len(self.records), stored_priors(out))
        pruning = space.strategy.early_terminate
        self._promoter = Promoter(pruning, metric, self._group_of, len(space.groups))
        self._disk = PausedCheckpoints(out)
        self._first_start: float | None = None
        self._retries, self._lost = RetryPolicy(), set[str]()
        # A fault of the storage or of a GPU, for which no trial is blamed.
        self.fault: Exception | None = None
        # Trials that ran out of memory on a shared GPU. No other starts while there are any.
        self.needs_whole_gpu: list[Record] = []
        self._has_streamed = False
        self._only: set[str] | None = None

    @property
    def trials_left(self) -> int | None:
        """At most how many could run at once from here on."""
        if not (cap := self.space.run_cap):
            return None
        left = len(self._waiting) + max(0, cap - len(self.records))
        goes_on = left or self._promoter.promotion(self.records, self._deadline(), is_closing=True)
        return left + sum(record.is_paused for record in self.records) if goes_on else 0

    def start_next(self) -> Record | None:
        """An unfinished trial, a promoted one or a new one.

        None means that there is nothing to do until a running trial reports.
        """
        self._first_start = self._first_start or time.time()
        if self.fault or self.needs_whole_gpu or self._failures.is_too_long:
            return None
        if self._only and not (self._waiting and self._waiting[0].trial in self._only):
            return None
        if self._waiting:
            if (self._is_late or self._is_spent) and self._waiting[0].trial not in self._lost:
                return None
            return self._resume(self._waiting.pop(0))
        chosen = self._promoter.next_trial(self.records, self._propose, self._deadline())
        if not isinstance(chosen, dict):
            return chosen and self._resume(chosen)
        settings = effective_settings(self.space.config(chosen))
        record = Record(new_trial_id(self.out, self.records), chosen, settings, started=time.time())
        # A grid reproduces published tables, which give each run's best evaluation.
        record.is_smoothed = (
            self.space.strategy.method != "grid" and not self.space.is_first_release
        )
        self.records.append(record)
        self._store(record)
        return record

    def carry_on_from(self, began: float) -> None:
        """After a preemption, `max_hours` runs on, and the trials that were cut short finish."""
        self._first_start = began
        self._lost |= {record.trial for record in self._waiting}

    @property
    def _is_late(self) -> bool:
        hours, start = self.space.strategy.max_hours, self._first_start
        return bool(hours and start and time.time() - start > hours * 3600)

    @property
    def _is_spent(self) -> bool:
        """Whether the budget has run out, and there is a trial to show for it."""
        is_over = (deadline := self._deadline()) and deadline.seconds_left <= 0
        return bool(is_over) and any(record.status == "completed" for record in self.records)

    @property
    def _is_full(self) -> bool:
        return self._is_late or len(self.records) >= (self.space.run_cap or math.inf)

    def _deadline(self) -> Deadline | None:
        return self._within_budget(self.records) if self._within_budget else None

    def _propose(self) -> Params | None:
        return None if self._is_full else self._proposer.propose(self.records)

    def _resume(self, record: Record) -> Record:
        record.status, record.reason, record.ended, record.is_paused = "running", None, None, False
        record.settings = effective_settings(self.space.config(record.params))
        folder = trial_folder(self.out, record.trial)
        folder.delete(ERROR)
        if record.history and not folder.has(LAST):
            log.warning("Trial %s has lost its %s, so it starts again.", record.trial, LAST)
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
        if "data" in update.ran_on and not self._has_streamed:
            self._has_streamed = True
            log.warning("Trial %s %s", record.trial, STREAMS)
        update.apply_to(record)

        at_rung = is_new and record.history[-1]["epoch"] in self.job(record).rungs
        if update.reason and not update.outcome:
            log.warning("%s", update.reason)
        if update.outcome in FAULTS:
            self.fault = self.fault or FAULTS[update.outcome](update.reason)
            self._suspend(record, update.reason)
        elif update.outcome:
            self._end(record, update.outcome, update.reason)
        elif at_rung and not self.space.is_first_release:
            self._pause(record)
        elif at_rung and self._is_pruned_for_good(record):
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
        timeout = timeouts.get(record.trial)
        got_to = len(record.history), saved_step(trial_folder(self.out, record.trial))
        if reason := self._retries.reason_to_give_up(record.trial, got_to, error):
            details = timeout.stacks if timeout else str(error)
            trial_folder(self.out, record.trial).write(ERROR, as_utf8(details).encode())
            what = "shows where it was" if timeout else "has Ray's error"
            self._end(record, "failed", f"{reason}; {ERROR} {what}")
        else:
            self._lost.add(record.trial)
            self._waiting.insert(0, record)
            self._suspend(record, "its process or its node was lost")

    def check(self) -> None:
        """Once no trial is running, raises whatever has ended the search before its time."""
        if self.fault:
            raise self.fault
        if self._failures.is_too_long and self.trials_left != 0:
            raise self._failures.error()

    def interrupt(self) -> None:
        for record in self.records:
            if record.status in UNFINISHED:
                self._suspend(record, record.reason)

    def _suspend(self, record: Record, reason: str | None) -> None:
        record.status, record.reason, record.ended = "interrupted", reason, time.time()
        self._store(record)

    def _pause(self, record: Record) -> None:
        """A trial that would be promoted at once just goes on."""
        record.status, record.is_paused, deadline = "pruned", True, self._deadline()
        is_closing = self._is_full or not self._promoter.has_time_for_new(self.records, deadline)
        if self._promoter.promotion(self.records, deadline, is_closing) is record:
            record.status, record.is_paused = "running", False
        else:
            record.ended = time.time()
        self._store(record)
        if self._disk.is_overfull(self.records):
            for worst in self._promoter.least_promising(self.records):
                self._end(worst, "pruned", None)
                if not self._disk.is_overfull(self.records):
                    break

    def _is_pruned_for_good(self, record: Record) -> bool:
        group = [other for other in self.records if self._group_of(other) == self._group_of(record)]
        settings = self.space.strategy.early_terminate
        return should_prune_for_good(record, group, self.metric, settings)

    def _group_of(self, record: Record) -> tuple[str, str | None]:
        """Its compared group. kNN can rank a method that does not suit it only against itself."""
        code = self.space.methods.get(record.settings["ssl.method"])
        apart = code.name if code and self.metric.is_knn and not code.load().suits_knn else None
        return repr(record.group(self.space.compared)), apart

    def _end(self, record: Record, status: str, reason: str | None) -> None:
        record.status, record.reason, record.ended = status, reason, time.time()
        record.is_paused = False
        self._store(record)
        if status in ("pruned", "diverged"):
            trial_folder(self.out, record.trial).delete(LAST)

    def _store(self, record: Record) -> None:
        write_record(trial_folder(self.out, record.trial), record)
        self._failures.follow(record)
        for callback in self.callbacks:
            callback(record)
