"""Asks each node that has a GPU whether torch can use it, before any work is sent there."""

import logging
import os
from dataclasses import replace

from ssl_lib.errors import DriverError
from sweep.cluster.resources import Node, require_gpu, this_machine

log = logging.getLogger(__name__)


def check_own_gpu(wants_gpus: bool) -> None:
    from ssl_lib.device.gpu import check_driver

    if wants_gpus:
        check_driver()


def checked_machine(node: Node) -> Node:
    """Checks an embedded Ray's GPUs with torch, since Ray also counts Apple's and Intel's."""
    if not node.gpus:
        return node
    if not (own := this_machine()).gpus:
        log.warning("This machine has a GPU, but torch finds no CUDA device: using CPUs.")
        return replace(node, gpus=0)
    return replace(node, gpu_memory=own.gpu_memory)


def checked_nodes(nodes: list[Node]) -> list[Node]:
    """Checks each GPU node and adds its GPU memory.

    A node that joins later is checked by its first job.
    """
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    task = ray.remote(num_cpus=0, max_calls=1)(gpu_memory)  # it reserves no GPU, so it never queues
    asked = {
        node.id: task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, False))
        for node in nodes
        if node.gpus and node.id
    }
    answers = dict(zip(asked, ray.get([each.remote() for each in asked.values()]), strict=True))
    if faults := [answer for answer in answers.values() if isinstance(answer, str)]:
        raise DriverError("\n".join(faults))
    return [replace(node, gpu_memory=answers.get(node.id or "")) for node in nodes]


def reveal_gpus() -> None:
    """Ray hides them from a task that has reserved none."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        del os.environ["CUDA_VISIBLE_DEVICES"]


def gpu_memory() -> float | str:
    """The memory of this node's smallest GPU, or the reason why its GPU cannot be used."""
    reveal_gpus()
    try:
        require_gpu()
    except DriverError as error:
        return str(error)
    return this_machine().gpu_memory or 0
