"""Refuses a cluster whose nodes have no room to unpack a cache that is in a bucket."""

from collections.abc import Iterator
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ssl_lib.io.storage import Folder
from sweep.cluster.nodes import HEAD, launch_file
from sweep.cluster.resources import Node
from sweep.planning.node_needs import NodeDisk, NodeNeeds
from sweep.planning.plan import Plan
from sweep.planning.request import Scope

GIB = 2**30
INSTALLED = 80e9  # what a deep learning image and the packages are taken to fill


def check_node_disks(plan: Plan, scope: Scope, nodes: list[Node]) -> None:
    """A node whose disk cannot be known now is checked when it comes to unpack an array."""
    if scope == "cache" or not plan.data.cache.is_remote:
        return
    needs, cache = NodeNeeds.of(plan, scope), plan.data.cache
    on_gpus = plan.space.strategy.resources.wants_gpus and any(node.gpus for node in nodes)
    workers = [node for node in nodes if node.cpus and (node.gpus or not on_gpus)]
    look = ray.remote(num_cpus=0)(own_disk)
    looks = [
        look.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=True))
        for node in workers
        if node.id
    ]
    disks = dict(ray.get([each.remote(cache) for each in looks]))
    if not all(node.id for node in workers):
        on_head = ray.remote(num_cpus=0, resources={HEAD: 0.001})(disks_to_come)
        disks |= ray.get(on_head.remote())
    for name, disk in disks.items():
        needs.check(disk, name)


def own_disk(cache: Folder) -> tuple[str, NodeDisk]:
    return f"the node {ray.util.get_node_ip_address()}", NodeDisk.here(cache)


def disks_to_come() -> dict[str, NodeDisk]:
    """Runs on the head."""
    return {
        f"a new `{kind}` node, with a VolumeSize of {size} GiB,": NodeDisk(size * GIB - INSTALLED)
        for kind, size in worker_volumes(launch_file())
    }


def worker_volumes(launched: dict[str, Any]) -> Iterator[tuple[str, int]]:
    """In GiB, for each type of worker that has just one volume in an AWS cluster file."""
    for name, kind in launched.get("available_node_types", {}).items():
        volumes = kind.get("node_config", {}).get("BlockDeviceMappings", [])
        sizes = [
            each["Ebs"]["VolumeSize"] for each in volumes if "VolumeSize" in each.get("Ebs", {})
        ]
        if kind.get("max_workers") and len(sizes) == 1:
            yield name, sizes[0]
