"""Refuses, before any costly work, the paths that only the driver can see."""

import uuid

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ssl_lib.caches.catalog import LOCATIONS
from ssl_lib.config.resolve import all_settings, effective_settings
from ssl_lib.data.sources import BUILT_IN
from ssl_lib.errors import InputError
from ssl_lib.io.addresses import check_reachable, exists, full_address, is_remote
from ssl_lib.transfer.recipes import TASKS
from sweep.cluster.connect import Cluster
from sweep.planning.plan import Plan
from sweep.terminal import say

FOR_FINALS = ("eval.imagenet_c", "eval.imagenet_3dcc", *(f"transfer.{task}" for task in TASKS))
NOT_PATHS = (*BUILT_IN, "dpt")
ROLES = {"data.source": "--data"}

PathCheck = tuple[
    str, str, str
]  # what the user calls it, what they gave, and an address to look for


def check_visible(plan: Plan, cluster: Cluster) -> None:
    here = ray.get_runtime_context().get_node_id()
    others = [node for node in cluster.nodes if node.id != here and node.cpus]
    if not others:
        return
    # A folder of the same name on another disk would not do, so a file must be seen in it.
    token, folders = f".{uuid.uuid4().hex}.partial", {"--out": plan.out, "--cache": plan.data.cache}
    checks = [(role, each.path, each.path_of(token)) for role, each in folders.items()]
    checks += inputs_of(plan)
    places = [node.id for node in others if node.id]
    if not places:
        if all(is_remote(address) for *_, address in checks):
            return
        say("Ray", "waiting for a worker, to check that it sees the same files")
    look = ray.remote(first_invisible)
    looks = [
        look.options(num_cpus=0, scheduling_strategy=NodeAffinitySchedulingStrategy(id, soft=True))
        for id in places
    ] or [look.options(num_cpus=1, label_selector={"ray.io/node-id": f"!{here}"})]
    try:
        for folder in folders.values():
            folder.write(token, b"")
        unseen = ray.get([each.remote(checks) for each in looks])
    finally:
        for folder in folders.values():
            folder.delete(token)
    for message in filter(None, unseen):
        raise InputError(message)


def inputs_of(plan: Plan) -> list[PathCheck]:
    named = {
        (ROLES.get(key, key), full_address(value, key))
        for config in plan.space.all_configs
        for settings, keys in ((effective_settings, LOCATIONS), (all_settings, FOR_FINALS))
        for key, value in settings(config).items()
        if key in keys and value and value not in NOT_PATHS
    }
    for config in plan.space.all_configs:
        named |= {(key, x.weights or "") for key, x in plan.weights.teachers_of(config).items()}
    if plan.finalists:
        named |= {("references", x.weights or "") for x in plan.weights.references.values()}
    # A `#` may pick one of a file's networks. What is not there is a name on Hugging Face.
    paths = {(role, x if exists(x) else x.rpartition("#")[0]) for role, x in named}
    return [(role, path, path) for role, path in sorted(paths) if exists(path)]


def first_invisible(checks: list[PathCheck]) -> str | None:
    node = f"the node {ray.util.get_node_ip_address()}"
    for role, given, address in checks:
        try:
            if is_remote(address):
                check_reachable(address, role)
        except InputError as error:
            return f"{error} (on {node}, whose Ray needs the bucket's keys too)"
        if not exists(address):
            bucket = "" if role.startswith("transfer.") else "an s3:// address, or "
            return f"{role}: {node} cannot see {given}. Give {bucket}a path that all nodes share."
    return None
