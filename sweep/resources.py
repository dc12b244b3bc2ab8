"""How many trials run at once, and with what."""

import gc
import math
import os
from dataclasses import dataclass

from ssl_lib.errors import InputError
from sweep.space.strategy import Resources

CPU_TRIALS_A_NODE = 4  # by default; more would run short of memory before they ran out of cores
CPUS_A_GPU = 4
WORKER_DIED = "its process ended without a word, which most often means that memory ran out"


@dataclass(frozen=True)
class Node:
    cpus: float
    gpus: float


@dataclass(frozen=True)
class Slots:
    count: int
    cpus: float
    gpus: float

    @property
    def device(self) -> str:
        return "cuda" if self.gpus else "cpu"

    def __str__(self) -> str:
        gpus = f" and {self.gpus:g} GPU" if self.gpus else ""
        return f"{self.count} at a time, each with {self.cpus:g} CPU{gpus}"


def prepare_process(slots: Slots) -> None:
    """Ray reuses its workers, so the last job's tensors may still be in this one."""
    import torch

    gc.collect()
    torch.cuda.empty_cache()
    torch.set_num_threads(max(1, int(slots.cpus)))


def this_machine() -> Node:
    import torch

    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return Node(cpus or 1, torch.cuda.device_count() if torch.cuda.is_available() else 0)


def choose_slots(asked: Resources, nodes: list[Node], trials: int | None) -> Slots:
    gpus = asked.gpus_per_trial
    if gpus is None:
        gpus = 1 if any(node.gpus for node in nodes) else 0
    usable = [node for node in nodes if node.cpus and node.gpus >= gpus]
    if not usable:
        lacking = f"GPU for resources.gpus_per_trial: {gpus:g}" if gpus else "CPU for trials"
        raise InputError(f"Ray has no {lacking}.")

    def on_gpus(node: Node) -> float:
        return node.gpus * math.floor(1 / gpus) if gpus else math.inf

    wanted = min(asked.max_concurrent or math.inf, trials or math.inf)
    cpus = asked.cpus_per_trial
    if cpus is None and gpus:
        share = min(CPUS_A_GPU, *(node.cpus / on_gpus(node) for node in usable))
        cpus = math.floor(share) or math.floor(share * 100) / 100
    elif cpus is None:
        at_once = min(asked.max_concurrent or CPU_TRIALS_A_NODE, wanted)
        cpus = max(1, min(node.cpus for node in usable) // at_once)

    room = sum(min(math.floor(node.cpus / cpus + 1e-9), on_gpus(node)) for node in usable)
    if not room:
        largest = max(node.cpus for node in usable)
        raise InputError(f"resources.cpus_per_trial is {cpus:g}, but no node has over {largest:g}.")
    return Slots(int(min(room, wanted)), cpus, gpus)
