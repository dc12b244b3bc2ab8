"""What Ray's autoscaler knows and does not tell a driver: why the nodes have not come."""

import json
import math
import os
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from ssl_lib.errors import some

HEAD = "node:__internal_head__"
STATUS, ERROR = b"__autoscaling_status", b"__autoscaling_error"  # in the head's key-value store
LOG_BYTES = 2**18  # of the end of each log
# A node's set-up prints into the autoscaler's logs: `cluster-setup.sh`'s own complaints, those of
# `ray start`, pip and ssh.
SETUP_ERRORS = re.compile(
    r"ssl-sweep: .+|Version mismatch: (?:.*\n){5}.*|^ERROR: .+|ssh: connect to host .+"
    r"|\S+: Permission denied \(.+",
    re.MULTILINE,
)
FAILED_SETUP = re.compile(r"(?P<time>\S+ \S+),.* and ip (?P<address>\S+)\. \(launch failed\)")
RECENT = timedelta(minutes=15)
COLOURS = re.compile(r"\x1b\[[\d;]*m|\r")
REMEDIES = {
    "MaxSpotInstanceCountExceeded": (
        "A new AWS account's quota of spot GPUs is 0. Ask for more under Service Quotas, EC2, "
        '"All G and VT Spot Instance Requests".'
    ),
    "VcpuLimitExceeded": "Ask AWS for more vCPUs of this kind under Service Quotas, EC2.",
    "InsufficientInstanceCapacity": "Try another region or instance type in the cluster's file.",
    "Version mismatch": "Ray needs the same Python on every node, down to the patch number.",
}


@dataclass(frozen=True)
class Demand:
    resources: dict[str, float]  # of one process
    processes: int  # that must run together

    def fits(self, nodes: list[dict[str, float]]) -> bool:
        """Whether these nodes could hold it, if they had nothing else to do."""
        wanted = [(name, amount) for name, amount in self.resources.items() if amount]
        room = (
            min(((has.get(k, 0) + 1e-9) // n for k, n in wanted), default=math.inf) for has in nodes
        )
        return sum(room) >= self.processes

    def __str__(self) -> str:
        each = " and ".join(f"{amount:g} {name}" for name, amount in sorted(self.resources.items()))
        return f"{self.processes} × {each}" if self.processes > 1 else each


def cluster_status() -> Any:
    import ray
    from ray.autoscaler.v2.sdk import get_cluster_status

    return get_cluster_status(ray.get_runtime_context().gcs_address)


def pending_demands() -> list[Demand]:
    """Those of the tasks, actors and placement groups that are waiting for a place."""
    demands = cluster_status().resource_demands
    alone = (x for demand in demands.ray_task_actor_demand for x in demand.bundles_by_count)
    together = (x for group in demands.placement_group_demand for x in group.bundles_by_count)
    return [*(Demand(x.bundle, 1) for x in alone), *(Demand(x.bundle, x.count) for x in together)]


def report() -> dict[str, Any]:
    """Of the older autoscaler, which the shipped cluster files use. Empty if there is none."""
    from ray.experimental.internal_kv import _internal_kv_get

    return json.loads(_internal_kv_get(STATUS) or "{}").get("autoscaler_report", {})


def nodes_starting() -> list[str]:
    pending = report().get("pending_nodes", ())
    return [f"The node {address} is starting ({state})." for address, _, state in pending]


def launch_failures() -> list[str]:
    """Why nodes could not be launched, each with its remedy if one is known."""
    from ray.experimental.internal_kv import _internal_kv_get

    kinds = report().get("node_availability_summary", {}).get("node_availabilities", {})
    found = [
        "The cloud refuses a {} node: {category}: {description}".format(name, **why)
        for name, kind in kinds.items()
        if (why := kind["unavailable_node_information"])
    ]
    found += [
        f"The cloud refuses a {launch.ray_node_type_name} node: {launch.details}"
        for launch in cluster_status().failed_launches
    ]
    if crash := _internal_kv_get(ERROR):
        found.append(f"The autoscaler has died: {crash.decode().strip().splitlines()[-1]}")
    return [with_remedy(text) for text in dict.fromkeys(found)]


@dataclass(frozen=True)
class FailedSetup:
    nodes: list[str]
    cause: str  # the latest error in the autoscaler's logs

    def __str__(self) -> str:
        return with_remedy(f"The set-up has failed on {some(self.nodes)}: {self.cause}")


def failed_setup() -> FailedSetup | None:
    """In a cloud, a node that fails is replaced. In a lab, it stays pending until `ray up`."""
    import ray

    if not (reported := report()):
        return None
    on_the_head = ray.remote(num_cpus=0, resources={HEAD: 0.001})(read_logs)
    ages, cause = ray.get(on_the_head.remote(), timeout=60)
    pending = {address for address, *_ in reported["pending_nodes"]}
    joined = {node["NodeManagerAddress"] for node in ray.nodes() if node["Alive"]}
    nodes = {node for node, age in ages.items() if node in pending or age < RECENT} - joined
    return FailedSetup(sorted(nodes), cause) if nodes else None


def read_logs() -> tuple[dict[str, timedelta], str]:
    """How long ago each node's set-up failed, and the latest error."""
    import ray

    logs, ages = Path(ray._private.worker._global_node.get_logs_dir_path()), {}
    with (logs / "monitor.log").open(errors="replace") as lines:
        for line in (line for line in lines if "(launch failed)" in line):
            if failure := FAILED_SETUP.match(line):
                ages[failure["address"]] = datetime.now() - datetime.fromisoformat(failure["time"])
    text = "\n".join(map(end_of, sorted(logs.glob("monitor.*"), key=os.path.getmtime)))
    errors = [" ".join(each.split()) for each in SETUP_ERRORS.findall(text)]
    return ages, errors[-1].removeprefix("ssl-sweep: ") if errors else "`ray monitor` shows why"


def end_of(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - LOG_BYTES))
        return COLOURS.sub("", file.read().decode(errors="replace"))


def with_remedy(text: str) -> str:
    remedies = (remedy for sign, remedy in REMEDIES.items() if sign in text)
    return " ".join([f"{text.rstrip('.')}.", *remedies])
