"""How much disk a plan needs in `--cache` and in `--out`, and whether it is there."""

import math
import os
import shutil
from collections import defaultdict
from collections.abc import Callable
from statistics import fmean
from typing import NamedTuple

from ssl_lib.config.settings import Config
from ssl_lib.errors import InputError
from ssl_lib.io.storage import Folder
from ssl_lib.train.history import BEST
from sweep.planning.cost import Cost
from sweep.planning.node_needs import NodeDisk, gigabytes
from sweep.planning.plan import Plan

HEAD_PARAMETERS = 12e6
MOST_ERROR = 4  # the factor by which `rough_sizes` may be too low
LESS_IN_OUT = "Fewer trials (run_cap), early_terminate or an --out in a bucket need less."


class CheckpointSizes(NamedTuple):
    best: float  # the encoder, which every trial keeps
    last: float  # all that training goes on from, which a pruned trial does not keep


def rough_sizes(config: Config) -> CheckpointSizes:
    """As if it had a target network and a momentum."""
    parameters = config.model.architecture.load().cost.parameters
    return CheckpointSizes(4 * parameters, 4 * (3 * parameters + HEAD_PARAMETERS))


def exact_sizes(config: Config) -> CheckpointSizes:
    """This builds the network, which takes a second or so."""
    from ssl_lib.train.build import checkpoint_bytes

    return CheckpointSizes(*checkpoint_bytes(config))


def out_bytes(
    plan: Plan, cost: Cost, sizes_of: Callable[[Config], CheckpointSizes] = rough_sizes
) -> float:
    """Of the checkpoints that are still to come. Paused trials keep to the room that is left."""
    trials = max(0, cost.trials - trials_in(plan.out / "trials"))
    again = max(0, cost.trained_again - trials_in(plan.out / "confirm"))
    if not trials + again:
        return 0
    configs, pruning = plan.space.corner_configs, plan.space.strategy.early_terminate
    kinds = {(c.ssl.code, c.model, c.train.optimizer): c for c in configs}
    sizes = [sizes_of(plan.data.with_pixels(config)) for config in kinds.values()]
    best, last = map(fmean, zip(*sizes, strict=True))
    rungs = len(pruning.rungs(max(config.train.epochs for config in configs)))
    completed = math.ceil(trials / pruning.eta**rungs)
    return (trials + again) * best + (completed + 1) * last  # one more is being written


def trials_in(folder: Folder) -> int:
    return sum(os.path.basename(name) == BEST for name in folder.entries(recursive=True))


def free_bytes(folder: Folder) -> float:
    return math.inf if folder.is_remote else shutil.disk_usage(folder.nearest_existing()).free


class Demand(NamedTuple):
    option: str
    folder: Folder
    what: str
    bytes: float
    advice: tuple[str, ...]


def check_disks(plan: Plan, cost: Cost) -> None:
    """Those of `--cache` and `--out`, which may be one. Nodes are checked once they are known."""
    cache, out, demands = plan.data.cache, plan.out, []
    if not cache.is_remote:
        needs, disk = cost.on_a_node, NodeDisk.here(cache)
        size, advice = cost.caches.bytes + needs.on(disk), (*cost.caches.advice, needs.advice(disk))
        demands.append(Demand("--cache", cache, "the caches", size, advice))
    if not out.is_remote:
        size = out_bytes(plan, cost)
        if MOST_ERROR * size + sum(each.bytes for each in demands) > free_bytes(out) and size:
            size = out_bytes(plan, cost, exact_sizes)
        demands.append(Demand("--out", out, "the trials' checkpoints", size, (LESS_IN_OUT,)))
    by_disk = defaultdict(list)
    for demand in filter(lambda each: each.bytes, demands):
        by_disk[demand.folder.nearest_existing().stat().st_dev].append(demand)
    for shared in by_disk.values():
        check_room(shared)


def check_room(demands: list[Demand]) -> None:
    free = free_bytes(demands[0].folder)
    if sum(each.bytes for each in demands) <= free:
        return
    blamed = [each for each in demands if each.bytes > free] or demands
    options = " and ".join(each.option for each in blamed)
    needed = " and ".join(f"{x.what} need about {gigabytes(x.bytes)} more" for x in blamed)
    place = blamed[0].folder if len(blamed) == 1 else "the disk that they share"
    advice = dict.fromkeys(f" {text}" for each in blamed for text in each.advice if text)
    raise InputError(
        f"{options}: {needed}, and {place} has {gigabytes(free)} free.{''.join(advice)}"
    )
