"""Tells the user which cluster will be used, and how the trials will be placed on it."""

from ssl_lib.errors import InputError
from sweep.cluster.connect import Cluster, running_cluster
from sweep.cluster.gpu_nodes import check_own_gpu
from sweep.cluster.gpu_sharing import slots_for
from sweep.cluster.resources import Slots, this_machine
from sweep.space.space import Space
from sweep.terminal import count, note, say


def print_cluster(cluster: Cluster) -> None:
    cpus, gpus = (sum(getattr(node, each) for node in cluster.nodes) for each in ("cpus", "gpus"))
    say("Ray", f"{cluster.description}: {count(int(cpus), 'CPU')}, {count(int(gpus), 'GPU')}")
    token = f" (it asks for the token in {cluster.token_file})" if cluster.token_file else ""
    say("Dashboard", f"{cluster.dashboard}{token}" if cluster.dashboard else "not running")


def print_resources(space: Space, address: str | None) -> Slots | None:
    """Returns the slots, if the sweep would run on this machine."""
    if cluster := running_cluster(address):
        say("Resources", f"what the cluster at {cluster} has")
        return None
    try:
        check_own_gpu(space.strategy.resources.wants_gpus)
        slots = slots_for(
            space.strategy.resources, space.all_configs, [this_machine()], space.run_cap
        )
    except InputError as error:  # the plan may be meant for another machine
        note(f"On this machine the sweep would be refused: {error}")
        return None
    say("Resources", f"on this machine, {slots}")
    return slots
