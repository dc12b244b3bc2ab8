"""Runs one trial on its worker, and describes its progress to the driver."""

import time
import traceback
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from ssl_lib.caches.dataset import Dataset
from ssl_lib.config.settings import Config
from ssl_lib.errors import (
    Diverged,
    DriverError,
    LostShard,
    StorageError,
    WorkerLost,
    as_utf8,
    describe_error,
)
from ssl_lib.evaluate.metrics.base import Metric
from ssl_lib.io.preemption import Preempted
from ssl_lib.io.storage import Folder
from ssl_lib.train.history import Evaluation
from sweep.records.trials import Record

if TYPE_CHECKING:
    from ssl_lib.train.distributed import DistributedContext

ERROR = "error.txt"
# Outcomes that are not the trial's own fault, but that of its storage or of its node's GPU.
INTERRUPTED, NO_GPU = "interrupted", "no_gpu"
FAULTS = {INTERRUPTED: StorageError, NO_GPU: DriverError}  # these stop the whole sweep
HEARTBEAT = 5.0  # seconds; epochs without an evaluation are reported no more often


@dataclass(frozen=True)
class TrialJob:
    config: Config
    folder: Folder
    metric: Metric
    rungs: list[int]


@dataclass(frozen=True)
class TrialUpdate:
    seconds: float = 0.0  # since the last one
    epochs: int | None = None
    history: list[Evaluation] | None = None  # all of it, so a lost update costs nothing
    ran_on: dict[str, str] = field(default_factory=dict)
    outcome: str | None = None  # completed, diverged, failed, INTERRUPTED or NO_GPU
    # Why it ended, or with no outcome, something that the user should know.
    reason: str | None = None
    initial: Evaluation | None = None

    def apply_to(self, record: Record) -> None:
        record.seconds += self.seconds
        if self.history is not None and self.epochs is not None:
            record.history, record.epochs, record.ran_on = self.history, self.epochs, self.ran_on
            record.initial = self.initial


TrialUpdates = Generator[TrialUpdate, None, None]


def run_trial(
    job: TrialJob,
    dataset: Dataset,
    device_name: str,
    distributed: "DistributedContext | None" = None,
) -> TrialUpdates:
    """Trains a trial and yields its progress. The last update has an `outcome`."""
    import torch

    from ssl_lib.train.distributed import SINGLE_PROCESS
    from ssl_lib.train.trial import Trial

    distributed = distributed or SINGLE_PROCESS
    trial, reported_at, reported_rows = None, time.monotonic(), 0

    def update() -> TrialUpdate:
        nonlocal reported_at, reported_rows
        before, reported_at = reported_at, time.monotonic()
        if trial is None:
            return TrialUpdate(reported_at - before)
        reported_rows = len(trial.history)
        device = torch.cuda.get_device_name() if device_name == "cuda" else device_name
        ran_on = {"device": device, "precision": trial.trainer.precision}
        ran_on |= {"workers": str(distributed.world_size)} if distributed.world_size > 1 else {}
        ran_on |= {"gpu_step": trial.trainer.gpu_step} if device_name == "cuda" else {}
        ran_on |= {"data": "streamed"} if trial.loader.source.is_streamed else {}
        why_slower = trial.trainer.why_slower
        ran_on |= {"why_slower": why_slower} if why_slower else {}
        progress = trial.epoch, list(trial.history), ran_on
        return TrialUpdate(reported_at - before, *progress, initial=trial.initial)

    try:
        trial = Trial(
            job.config, dataset, job.folder, job.metric, torch.device(device_name), distributed
        )
        if not job.config.data.is_first_release:
            trial.evaluate_initial()
        yield replace(update(), reason=trial.restart_reason)
        for _ in trial.run(also_evaluate_at=job.rungs):
            # Several workers must all report at the same epochs, so they cannot go by the clock.
            is_due = distributed.world_size > 1 or time.monotonic() - reported_at > HEARTBEAT
            if is_due or len(trial.history) > reported_rows:
                yield update()
    except Diverged as error:
        yield replace(update(), outcome="diverged", reason=as_utf8(str(error)))
    except (StorageError, LostShard) as error:
        yield replace(update(), outcome=INTERRUPTED, reason=as_utf8(str(error)))
    except WorkerLost:
        raise
    except Preempted:
        yield update()
        raise
    except (Exception, SystemExit) as error:
        with suppress(OSError):
            job.folder.write(ERROR, as_utf8("".join(traceback.format_exception(error))).encode())
        yield replace(update(), outcome="failed", reason=describe_error(error))
    else:
        yield replace(update(), outcome="completed")
