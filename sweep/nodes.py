"""What a cluster has, counting the nodes that its autoscaler has yet to start."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from sweep.resources import Node

HEAD, TYPE = "node:__internal_head__", "ray.io/node-group"


def largest_cluster(is_embedded: bool) -> list[Node]:
    import ray

    live = [each for each in ray.nodes() if each["Alive"]]
    nodes = [node_of(each["Resources"], each["NodeID"]) for each in live]
    if is_embedded:
        return nodes
    launched = ray.get(ray.remote(num_cpus=0, resources={HEAD: 0.001})(launch_file).remote())
    return nodes + nodes_to_come(launched, live)


def launch_file() -> dict[str, Any]:
    """What `ray up` left on the head, with each instance type's resources filled in."""
    path = Path.home() / "ray_bootstrap_config.yaml"
    return yaml.safe_load(path.read_bytes()) if path.exists() else {}


def nodes_to_come(launched: dict[str, Any], live: list[dict[str, Any]]) -> list[Node]:
    head = next(each for each in live if HEAD in each["Resources"])
    if head["Labels"].get(TYPE) != launched.get("head_node_type", ""):
        return []  # the file is not this cluster's
    # A lab's file does not describe its machines, so absent ones count as the head does.
    coming = [
        node_of(kind.get("resources") or head["Resources"])
        for kind in launched["available_node_types"].values()
        for _ in range(kind["max_workers"])
    ]
    coming.sort(key=lambda node: (node.gpus, node.cpus), reverse=True)
    workers = [node_of(each["Resources"]) for each in live if each is not head]
    for node in workers[: len(coming)]:
        coming.remove(node if node in coming else coming[-1])
    return coming[: max(0, launched["max_workers"] - len(workers))]


def node_of(resources: Mapping[str, float], id: str | None = None) -> Node:
    return Node(resources.get("CPU", 0), resources.get("GPU", 0), id)
