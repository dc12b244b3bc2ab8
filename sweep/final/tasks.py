"""Runs the final evaluation's jobs as Ray tasks, each with a trial's resources."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from ssl_lib.errors import DriverError, StorageError
from sweep.cluster import heartbeats
from sweep.cluster.gpu_sharing import slots_for, with_share
from sweep.cluster.resources import Node, Slots, choose_slots, prepare_process
from sweep.cluster.retries import (
    RETRIED_ON_WHOLE_GPU,
    RetryPolicy,
    exceeded_gpu_share,
    lost_process_errors,
)
from sweep.final.job import FinalJob, Job
from sweep.space.strategy import Resources
from sweep.terminal import note

POLL_SECONDS = 5.0

# Each job's name as it ends, with why it failed; and None now and then in between.
Outcomes = Iterator[tuple[str, str | None] | None]


def on_ray(asked: Resources, nodes: list[Node], jobs: dict[str, Job]) -> Outcomes:
    # Fine-tuning fills a GPU, however small the trials were.
    if any(isinstance(job, FinalJob) and job.transfers for job in jobs.values()):
        slots = choose_slots(asked, nodes, len(jobs))
    else:
        slots = slots_for(asked, [job.config for job in jobs.values()], nodes, len(jobs))
    needs_whole_gpu: dict[str, Job] = {}
    for outcome in run_tasks(jobs, slots):
        if outcome and exceeded_gpu_share(slots, outcome[1]):
            note(f"{outcome[0]}: {RETRIED_ON_WHOLE_GPU}.")
            needs_whole_gpu[outcome[0]] = jobs[outcome[0]]
        else:
            yield outcome
    if needs_whole_gpu:
        yield from run_tasks(needs_whole_gpu, with_share(asked, 1, nodes, len(needs_whole_gpu)))


def run_tasks(jobs: dict[str, Job], slots: Slots) -> Outcomes:
    import ray

    # Ray Train's workers reserve their own resources.
    reserved = slots if slots.workers == 1 else Slots(slots.count, 0, 0)
    task, retries = as_task(reserved), RetryPolicy()
    waiting = list(jobs)
    running: dict[Any, str] = {}
    while waiting or running:
        while waiting and len(running) < slots.count:
            name = waiting.pop(0)
            running[task.remote(name, jobs[name], slots)] = name
        ended, _ = ray.wait(list(running), timeout=POLL_SECONDS)
        if not ended:
            yield None
            continue
        name = running.pop(ended[0])
        try:
            failure = ray.get(ended[0])
        except (StorageError, DriverError) as error:
            raise getattr(error, "cause", error) from None
        except lost_process_errors() as error:
            failure = retries.reason_to_give_up(name, jobs[name].progress, error)
            if not failure:
                note(f"{name} has lost its process or its node, and carries on elsewhere.")
                waiting.insert(0, name)
                continue
        except ray.exceptions.RayError as error:
            failure = str(error).strip().splitlines()[-1]
        yield name, failure


def as_task(slots: Slots) -> Any:
    import ray

    return ray.remote(num_cpus=slots.cpus, num_gpus=slots.gpus, max_retries=0)(final_evaluation)


def final_evaluation(name: str, job: Job, slots: Slots) -> str | None:
    """Runs one job. A multi-GPU trial is trained by all its workers, and evaluated by one."""
    import ray

    from sweep.search.ray_train import run_trial_on

    if slots.workers == 1:
        with heartbeats.sending(name, job.config.train.timeout_minutes):
            prepare_process(slots)
            return job.run(slots.device)
    failure, worker = job.train(partial(run_trial_on, slots, name)), slots.per_worker
    return failure or ray.get(as_task(worker).remote(name, job, worker))
