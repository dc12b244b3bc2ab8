"""Runs the final evaluation's jobs: as Ray tasks with a trial's resources, or in this process."""

from collections.abc import Callable, Iterator
from typing import Any

from sweep.final.job import FinalJob
from sweep.plan import Plan
from sweep.resources import WORKER_DIED, Node, Slots, choose_slots, prepare_process

PULSE = 5.0  # seconds

# Yields each job's name as it ends, with why it failed; and None now and then in between.
Evaluator = Callable[[dict[str, FinalJob]], Iterator[tuple[str, str | None] | None]]


def in_this_process(jobs: dict[str, FinalJob]) -> Iterator[tuple[str, str | None]]:
    from ssl_lib.precision import default_device

    return ((name, job.run(default_device().type)) for name, job in jobs.items())


def on_ray(
    plan: Plan, nodes: list[Node], jobs: dict[str, FinalJob]
) -> Iterator[tuple[str, str | None] | None]:
    import ray

    slots = choose_slots(plan.space.strategy.resources, nodes, len(jobs))
    task = ray.remote(num_cpus=slots.cpus, num_gpus=slots.gpus, max_retries=0)(final_evaluation)
    waiting = list(jobs)
    running: dict[Any, str] = {}
    while waiting or running:
        while waiting and len(running) < slots.count:
            name = waiting.pop(0)
            running[task.remote(jobs[name], slots)] = name
        ended, _ = ray.wait(list(running), timeout=PULSE)
        if not ended:
            yield None
            continue
        try:
            failure = ray.get(ended[0])
        except (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError):
            failure = WORKER_DIED
        except ray.exceptions.RayError as error:
            failure = str(error).strip().splitlines()[-1]
        yield running.pop(ended[0]), failure


def final_evaluation(job: FinalJob, slots: Slots) -> str | None:
    prepare_process(slots)
    return job.run(slots.device)
