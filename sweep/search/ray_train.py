"""Runs one trial on several workers, through Ray Train."""

import asyncio
import tempfile
import uuid
from typing import TYPE_CHECKING, Any

import ray

from ssl_lib.caches.dataset import Dataset
from ssl_lib.errors import DriverError, WorkerLost
from sweep.cluster import heartbeats
from sweep.cluster.resources import Slots, prepare_process
from sweep.search.worker import FAULTS, NO_GPU, TrialJob, TrialUpdate, TrialUpdates, run_trial

if TYPE_CHECKING:
    from ssl_lib.train.distributed import DistributedContext

GRACE = 30.0  # seconds for the workers to end when told to


class Relay:
    """Passes rank 0's updates to the trial's driver, and holds the workers until that answers.

    Ray Train's own reports do not wait, so a pruned trial would go on writing checkpoints.
    """

    def __init__(self) -> None:
        self.updates: asyncio.Queue[TrialUpdate] = asyncio.Queue()
        self.answers: asyncio.Queue[bool] = asyncio.Queue()

    async def should_continue(self, update: TrialUpdate) -> bool:
        await self.updates.put(update)
        return await self.answers.get()

    async def next_update(self) -> TrialUpdate:
        return await self.updates.get()

    async def answer(self, continues: bool) -> None:
        await self.answers.put(continues)


def run_trial_on(slots: Slots, name: str, job: TrialJob, dataset: Dataset) -> TrialUpdates:
    """As `run_trial`, from the process in which Ray has placed the trial.

    `name` is what the watchdog knows it by.
    """
    if slots.workers > 1:
        return run_trial_distributed(slots, name, job, dataset)
    return run_trial_here(slots, name, job, dataset)


def run_trial_here(
    slots: Slots,
    name: str,
    job: TrialJob,
    dataset: Dataset,
    distributed: "DistributedContext | None" = None,
) -> TrialUpdates:
    with heartbeats.sending(name, job.config.train.timeout_minutes):
        try:
            prepare_process(slots)
        except DriverError as error:
            yield TrialUpdate(outcome=NO_GPU, reason=str(error))
            return
        yield from run_trial(job, dataset, slots.device, distributed)


def run_trial_distributed(slots: Slots, name: str, job: TrialJob, dataset: Dataset) -> TrialUpdates:
    """Closing it stops the workers and frees their resources. Raises `WorkerLost` if one dies."""
    relay = Actor.remote()
    # A task, as `fit` blocks. Outside Tune's placement group, or removing that would also kill the
    # actor with which Ray Train frees the resources of a trial whose driver has died.
    fit = ray.remote(num_cpus=0, max_retries=0, scheduling_strategy="DEFAULT")(fit_torch_trainer)
    fitting = fit.remote(slots, name, job, dataset, relay)
    try:
        while True:
            coming = relay.next_update.remote()
            if ray.wait([coming, fitting])[0] != [coming]:
                ray.get(fitting)
                raise WorkerLost("the workers ended before their trial")
            yield (update := ray.get(coming))
            if update.outcome:
                return
            relay.answer.remote(True)
    except ray.exceptions.RayError as error:
        raise WorkerLost(str(error)) from None
    finally:
        relay.answer.remote(False)
        ray.wait([fitting], timeout=GRACE)


def fit_torch_trainer(slots: Slots, name: str, job: TrialJob, dataset: Dataset, relay: Any) -> None:
    from ray.train import RunConfig, ScalingConfig
    from ray.train.torch import TorchTrainer

    each = slots.per_worker
    scaling = ScalingConfig(
        num_workers=slots.workers,
        use_gpu=bool(each.gpus),
        resources_per_worker={"CPU": each.cpus, "GPU": each.gpus},
    )
    with tempfile.TemporaryDirectory() as scratch:  # Train's snapshots are never read
        TorchTrainer(
            train_loop_per_worker,
            train_loop_config={"slots": each, "trial": (name, job, dataset), "relay": relay},
            scaling_config=scaling,
            run_config=RunConfig(f"{job.folder.name}-{uuid.uuid4().hex[:6]}", scratch),
        ).fit()


def train_loop_per_worker(given: dict[str, Any]) -> None:
    """In each worker, whose process group and current GPU Ray Train has set."""
    from ssl_lib.train.distributed import DistributedContext

    distributed, slots = DistributedContext.of_process_group(), given["slots"]
    name, job, dataset = given["trial"]
    for update in run_trial_here(slots, name, job, dataset, distributed):
        # A fault may be one worker's alone, while the others wait for it in an exchange.
        is_fault = update.outcome in ("failed", *FAULTS)
        reports = distributed.is_main or is_fault
        continues = reports and ray.get(given["relay"].should_continue.remote(update))
        if is_fault:
            raise RuntimeError(update.reason)  # so that Ray Train ends the others
        if not distributed.broadcast(bool(continues), slots.device):
            return


Actor = ray.remote(num_cpus=0)(Relay)
