"""What a cluster has, counting the nodes that its autoscaler has yet to start."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import yaml

from sweep.cluster.autoscaler import HEAD, failed_setup
from sweep.cluster.resources import Node
from sweep.terminal import note, say

TYPE = "ray.io/node-group"
WAIT_SECONDS = 600  # a worker's first set-up installs torch


def largest_cluster(is_embedded: bool, waits_for_workers: bool = True) -> list[Node]:
    import ray

    def live() -> list[dict[str, Any]]:
        return [each for each in ray.nodes() if each["Alive"]]

    launched = {}
    if not is_embedded:
        launched = ray.get(ray.remote(num_cpus=0, resources={HEAD: 0.001})(launch_file).remote())
        if head_of(live())["Labels"].get(TYPE) != launched.get("head_node_type", ""):
            launched = {}  # the file is not this cluster's
    if addresses := launched.get("provider", {}).get("worker_ips"):
        # A lab's cluster file does not describe its machines, so they must join before they can be
        # counted.
        if waits_for_workers:
            wait_for(lambda: len(live()) - 1, min(len(addresses), launched["max_workers"]))
        launched = {}
    nodes = live()
    coming = nodes_to_come(launched, nodes) if launched else []
    return [node_of(each["Resources"], each["NodeID"]) for each in nodes] + coming


def wait_for(joined: Callable[[], int], workers: int) -> None:
    if joined() < workers:
        say("Ray", f"waiting up to {WAIT_SECONDS // 60} minutes for the lab's workers")
    deadline = time.monotonic() + WAIT_SECONDS
    while (here := joined()) < workers:
        failed = failed_setup()
        if time.monotonic() > deadline or (failed and here + len(failed.nodes) >= workers):
            note(f"Only {here} of {workers} workers have joined. Planning for those.")
            return note(str(failed or "`ray monitor` shows what the others are doing."))
        time.sleep(2)


def head_of(live: list[dict[str, Any]]) -> dict[str, Any]:
    return next(each for each in live if HEAD in each["Resources"])


def launch_file() -> dict[str, Any]:
    """What `ray up` left on the head, with each instance type's resources filled in."""
    path = Path.home() / "ray_bootstrap_config.yaml"
    return yaml.safe_load(path.read_bytes()) if path.exists() else {}


def nodes_to_come(launched: dict[str, Any], live: list[dict[str, Any]]) -> list[Node]:
    coming = [
        node_of(kind["resources"])
        for kind in launched["available_node_types"].values()
        for _ in range(kind["max_workers"])
    ]
    coming.sort(key=lambda node: (node.gpus, node.cpus), reverse=True)
    workers = [node_of(each["Resources"]) for each in live if each is not head_of(live)]
    for node in workers[: len(coming)]:
        coming.remove(node if node in coming else coming[-1])
    return coming[: max(0, launched["max_workers"] - len(workers))]


def node_of(resources: Mapping[str, float], id: str | None = None) -> Node:
    return Node(resources.get("CPU", 0), resources.get("GPU", 0), id)
