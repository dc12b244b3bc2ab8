"""Runs final evaluations as Ray tasks, each with a trial's resources."""

from collections.abc import Iterator
from typing import Any

import ray

from sweep.final.finals import FinalJob
from sweep.plan import Plan
from sweep.resources import WORKER_DIED, Node, Slots, choose_slots, prepare_process


def on_ray(
    plan: Plan, nodes: list[Node], jobs: dict[str, FinalJob]
) -> Iterator[tuple[str, str | None]]:
    slots = choose_slots(plan.space.strategy.resources, nodes, len(jobs))
    task = ray.remote(num_cpus=slots.cpus, num_gpus=slots.gpus, max_retries=0)(final_evaluation)
    waiting = list(jobs)
    running: dict[Any, str] = {}
    while waiting or running:
        while waiting and len(running) < slots.count:
            trial = waiting.pop(0)
            running[task.remote(jobs[trial], slots)] = trial
        (ended,), _ = ray.wait(list(running))
        try:
            failure = ray.get(ended)
        except (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError):
            failure = WORKER_DIED
        except ray.exceptions.RayError as error:
            failure = str(error).strip().splitlines()[-1]
        yield running.pop(ended), failure


def final_evaluation(job: FinalJob, slots: Slots) -> str | None:
    prepare_process(slots)
    return job.run(slots.device)
