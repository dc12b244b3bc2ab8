"""Runs one trial on several workers, through Ray Train."""

import asyncio
import tempfile
import uuid
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import ray

from ssl_lib.caches.dataset import Dataset
from ssl_lib.errors import DriverError, Lost
from sweep.cluster.resources import Slots, prepare_process
from sweep.cluster.retries import crowded_out
from sweep.search.worker import CROWDED, FAULTS, NO_GPU, Job, Update, Updates, attempt

if TYPE_CHECKING:
    from ssl_lib.train.distributed import Team

GRACE = 30.0  # seconds for the workers to end when told to


class Relay:
    """Hands the leader's updates to the trial's driver, and holds the team until that answers.

    Ray Train's own reports do not wait, so a pruned team would go on writing checkpoints.
    """

    def __init__(self) -> None:
        self.updates: asyncio.Queue[Update] = asyncio.Queue()
        self.answers: asyncio.Queue[bool] = asyncio.Queue()

    async def may_go_on(self, update: Update) -> bool:
        await self.updates.put(update)
        return await self.answers.get()

    async def next_update(self) -> Update:
        return await self.updates.get()

    async def answer(self, go_on: bool) -> None:
        await self.answers.put(go_on)


def attempt_on(slots: Slots, job: Job, dataset: Dataset) -> Updates:
    """As `attempt`, from the process in which Ray has placed the trial."""
    if slots.workers > 1:
        return attempt_in_team(slots, job, dataset)
    return attempt_here(slots, job, dataset)


def attempt_here(slots: Slots, job: Job, dataset: Dataset, team: "Team | None" = None) -> Updates:
    try:
        prepare_process(slots)
    except DriverError as error:
        yield Update(ending=NO_GPU, reason=str(error))
        return
    with closing(attempt(job, dataset, slots.device, team)) as updates:
        for update in updates:
            is_crowded = update.ending == "failed" and crowded_out(slots, update.reason)
            yield replace(update, ending=CROWDED) if is_crowded else update


def attempt_in_team(slots: Slots, job: Job, dataset: Dataset) -> Updates:
    """Closing it stops the workers and frees their resources. Raises `Lost` if one dies."""
    relay = Actor.remote()
    # A task, as `fit` blocks. Outside Tune's placement group, or removing that would also kill the
    # actor with which Ray Train frees the resources of a team whose driver has died.
    fit = ray.remote(num_cpus=0, max_retries=0, scheduling_strategy="DEFAULT")(run_team)
    team = fit.remote(slots, job, dataset, relay)
    try:
        while True:
            coming = relay.next_update.remote()
            if ray.wait([coming, team])[0] != [coming]:
                ray.get(team)
                raise Lost("the workers ended before their trial")
            yield (update := ray.get(coming))
            if update.ending:
                return
            relay.answer.remote(True)
    except ray.exceptions.RayError as error:
        raise Lost(str(error)) from None
    finally:
        relay.answer.remote(False)
        ray.wait([team], timeout=GRACE)


def run_team(slots: Slots, job: Job, dataset: Dataset, relay: Any) -> None:
    from ray.train import RunConfig, ScalingConfig
    from ray.train.torch import TorchTrainer

    each = slots.of_a_worker
    scaling = ScalingConfig(
        num_workers=slots.workers,
        use_gpu=bool(each.gpus),
        resources_per_worker={"CPU": each.cpus, "GPU": each.gpus},
    )
    with tempfile.TemporaryDirectory() as scratch:  # Train's snapshots are never read
        TorchTrainer(
            work,
            train_loop_config={"slots": each, "job": job, "dataset": dataset, "relay": relay},
            scaling_config=scaling,
            run_config=RunConfig(f"{job.folder.name}-{uuid.uuid4().hex[:6]}", scratch),
        ).fit()


def work(given: dict[str, Any]) -> None:
    """In each worker, whose process group and current GPU Ray Train has set."""
    from ssl_lib.train.distributed import Team

    team, slots = Team.of_process_group(), given["slots"]
    for update in attempt_here(slots, given["job"], given["dataset"], team):
        # A fault may be one worker's alone, while the others wait for it in an exchange.
        is_fault = update.ending in ("failed", *FAULTS)
        go_on = (team.leads or is_fault) and ray.get(given["relay"].may_go_on.remote(update))
        if is_fault:
            raise RuntimeError(update.reason)  # so that Ray Train ends the others
        if not team.leaders(bool(go_on), slots.device):
            return


Actor = ray.remote(num_cpus=0)(Relay)
