"""`doctor`: checks this machine, the storage, W&B and Ray, and then each node of a cluster."""

import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from ssl_lib.caches.shards import STORAGE, open_cache
from ssl_lib.errors import describe_error
from ssl_lib.io.storage import Folder
from sweep.cluster import autoscaler
from sweep.cluster.connect import Cluster, connect, running_cluster
from sweep.cluster.gpu_nodes import reveal_gpus
from sweep.cluster.health import Finding, Findings, attempted, check_machine, room_in, software
from sweep.terminal import count, say

STYLES = {"OK": "green", "Warning": "bold yellow", "Problem": "bold red"}
ANSWER_SECONDS = 180  # for a node, which first has to import torch

Markers = list[tuple[str, str, str]]  # an option, its folder, and a file that has been put there


def diagnose(address: str | None, cache: str | None, out: str | None) -> int:
    """Prints what it finds, and returns the number of problems."""
    runs = out or os.path.join(os.environ.get(STORAGE, ""), "runs")
    folders = {
        "--cache": partial(open_cache, cache),
        "--out": partial(Folder.for_writing, runs, "--out"),
    }
    markers: Markers = []
    with ExitStack() as stack:

        def storage(option: str) -> Findings:
            folder = folders[option]()
            markers.append((option, folder.path, stack.enter_context(marked(folder))))
            if folder.is_remote:
                yield Finding("OK", f"{folder} can be written and read, for {option}")
            else:
                yield room_in(folder, option, f"point {option}")

        problems = show(iter(check_machine()))
        problems += sum(show(attempted(partial(storage, option))) for option in folders)
        problems += show(attempted(tracking))
        problems += show(attempted(partial(cluster_checks, address, markers)))
    say("Found", count(problems, "problem") if problems else "no problems")
    return problems


def show(findings: Findings) -> int:
    problems = 0
    for finding in findings:
        say(finding.level, finding.text, STYLES[finding.level])
        problems += finding.level == "Problem"
    return problems


@contextmanager
def marked(folder: Folder) -> Iterator[str]:
    """Puts a file there for the nodes to look for, without making any folder."""
    place = folder if folder.is_remote else Folder(str(folder.nearest_existing()))
    place.write(name := f".{uuid.uuid4().hex}.partial", b"")
    try:
        place.read(name)
        yield place.path_of(name)
    finally:
        place.delete(name)


def tracking() -> Findings:
    from sweep.report.wandb_tracker import choose_mode

    os.environ.setdefault("WANDB_SILENT", "true")
    mode, why = choose_mode()
    yield Finding("OK", f"W&B will be {mode}" + f" ({why})" * bool(why))


def cluster_checks(address: str | None, markers: Markers) -> Findings:
    is_embedded = running_cluster(address) is None
    with connect(address, wants_gpus=False, waits_for_workers=False) as cluster:
        import ray  # only now, as it reads its settings when it is imported

        if is_embedded:
            ray.get(ray.remote(software).remote(), timeout=ANSWER_SECONDS)
            yield Finding("OK", "An embedded Ray starts, and runs a task")
            return
        yield from autoscaling(cluster)
        yield from nodes(markers)


def autoscaling(cluster: Cluster) -> Findings:
    live = sum(bool(node.id) for node in cluster.nodes)
    yield Finding("OK", f"Joined {cluster.description}, which has {count(live, 'node')}")
    for failure in filter(None, [*autoscaler.launch_failures(), autoscaler.failed_setup()]):
        yield Finding("Problem", str(failure))
    for text in autoscaler.nodes_starting():
        yield Finding("Warning", f"{text} Run doctor again once it has joined.")
    if coming := len(cluster.nodes) - live:
        more = count(coming, "more node")
        yield Finding("Warning", f"Not checked: {more}, which only a running sweep would start.")


def nodes(markers: Markers) -> Findings:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    def on(node: dict[str, Any], function: Any) -> Any:
        there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        return ray.remote(num_cpus=0, max_calls=1, scheduling_strategy=there)(function)

    here, ours = ray.get_runtime_context().get_node_id(), software()
    live = [node for node in ray.nodes() if node["Alive"]]
    asked = [on(node, check_node).remote(ours, markers * (node["NodeID"] != here)) for node in live]
    for node, answer in zip(live, asked, strict=True):
        name = f"The node {node['NodeManagerAddress']}"
        try:
            faults = ray.get(answer, timeout=ANSWER_SECONDS)
        except ray.exceptions.RayError as error:
            cause = describe_error(getattr(error, "cause", error)).splitlines()[-1]
            faults = [Finding("Problem", f"{cause}. Is ssl-sweep installed there? Run `ray up`.")]
        yield from (Finding(each.level, f"{name}: {each.text}") for each in faults)
        if not faults:
            has = ", ".join(f"{node['Resources'].get(kind, 0):g} {kind}" for kind in ("CPU", "GPU"))
            yield Finding("OK", f"{name} ({has}) has the same software, and sees the same storage")


def check_node(drivers: dict[str, str | None], markers: Markers) -> list[Finding]:
    """On a node. Returns only what is wrong."""
    from sweep.cluster.visibility import first_invisible

    reveal_gpus()
    faults = []
    for name, version in software().items():
        if version != drivers[name]:
            text = f"{name} is {version}, and the driver's is {drivers[name]}. Run `ray up` again."
            faults.append(Finding("Problem", text))
    faults += [Finding("Problem", why) for x in markers if (why := first_invisible([x]))]
    return faults + [finding for finding in check_machine() if finding.level != "OK"]
