"""How many trials run at once, and with what."""

import gc
import math
import os
from dataclasses import dataclass

from ssl_lib.device.heap import keep_freed_memory
from ssl_lib.errors import DriverError, InputError
from sweep.space.strategy import Resources

CPU_TRIALS_PER_NODE = 4  # by default; more would run short of memory before they ran out of cores
CPUS_PER_GPU = 4


@dataclass(frozen=True)
class Node:
    cpus: float
    gpus: float
    id: str | None = None  # none if the autoscaler has yet to start it
    gpu_memory: float | None = None  # the bytes of its smallest GPU, if known


@dataclass(frozen=True)
class Slots:
    count: int
    cpus: float  # of a trial, over all its workers
    gpus: float
    workers: int = 1

    @property
    def device(self) -> str:
        return "cuda" if self.gpus else "cpu"

    @property
    def shares_gpu(self) -> bool:
        return 0 < self.gpus < 1

    @property
    def per_worker(self) -> "Slots":
        return Slots(self.count * self.workers, self.cpus / self.workers, self.gpus / self.workers)

    def __str__(self) -> str:
        gpus = f" and {self.gpus:g} GPU" if self.gpus else ""
        workers = f", shared by {self.workers} workers" if self.workers > 1 else ""
        return f"{self.count} at a time, each with {self.cpus:g} CPU{gpus}{workers}"


def prepare_process(slots: Slots) -> None:
    """Sets up a worker for a job.

    Ray reuses workers, so the last job's tensors may still be in it.
    """
    import torch

    from ssl_lib.device.gpu import limit_memory

    gc.collect()
    torch.set_num_threads(max(1, int(slots.cpus)))
    if slots.gpus:
        require_gpu()
        torch.cuda.empty_cache()
        limit_memory(slots.gpus)
    keep_freed_memory(slots.device)


def require_gpu() -> None:
    """Raises `DriverError` unless torch can use the GPU that Ray has counted on this node."""
    import ray
    import torch

    from ssl_lib.device.gpu import check_driver

    node = f"The node {ray.util.get_node_ip_address()}"
    try:
        check_driver()
    except DriverError as error:
        raise DriverError(f"{node}: {error}") from None
    if not torch.cuda.is_available():
        raise DriverError(
            f"{node} offers Ray a GPU, but torch {torch.__version__} finds no CUDA device there. "
            "Install a CUDA build of torch on it, or start its Ray with --num-gpus=0."
        )


def this_machine() -> Node:
    import torch

    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    gpus = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
    memory = min((torch.cuda.get_device_properties(n).total_memory for n in gpus), default=None)
    return Node(cpus or 1, len(gpus), gpu_memory=memory)


def choose_slots(asked: Resources, nodes: list[Node], trials: int | None) -> Slots:
    """Decides each trial's resources.

    A worker must fit on one node, but a trial may span several.
    """
    workers = asked.workers_per_trial
    if asked.gpus_per_trial is None:
        gpus: float = any(node.gpus for node in nodes)
    else:
        gpus = asked.gpus_per_trial / workers
    usable = [node for node in nodes if node.cpus and node.gpus >= gpus]
    if not usable:
        wish = f"resources.gpus_per_trial: {gpus * workers:g}"
        raise InputError(f"Ray has no {f'GPU for {wish}' if gpus else 'CPU for trials'}.")

    def on_gpus(node: Node) -> float:
        return node.gpus * math.floor(1 / gpus) if gpus else math.inf

    wanted = min(asked.max_concurrent or math.inf, trials or math.inf)
    if asked.cpus_per_trial:
        cpus = asked.cpus_per_trial / workers
    elif gpus:
        share = min(CPUS_PER_GPU, *(node.cpus / on_gpus(node) for node in usable))
        cpus = math.floor(share) or math.floor(share * 100) / 100
    else:
        at_once = min(asked.max_concurrent or CPU_TRIALS_PER_NODE, wanted)
        cpus = max(1, min(node.cpus for node in usable) // (at_once * workers))

    room = sum(min(math.floor(node.cpus / cpus + 1e-9), on_gpus(node)) for node in usable)
    if not room:
        largest, part = max(node.cpus for node in usable), f" ({cpus:g} a worker)" * (workers > 1)
        raise InputError(
            f"resources.cpus_per_trial is {cpus * workers:g}{part}, but no node has over "
            f"{largest:g}."
        )
    if room < workers:
        raise InputError(
            f"resources.workers_per_trial is {workers}, but at its largest the cluster holds "
            f"{room:g}, each with {cpus:g} CPU{' and a GPU' if gpus else ''}."
        )
    return Slots(int(min(room // workers, wanted)), cpus * workers, gpus * workers, workers)
