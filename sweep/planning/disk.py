"""How much disk a plan needs in `--cache` and in `--out`, and whether it is there."""

import math
import os
import shutil
from collections import defaultdict
from collections.abc import Callable
from statistics import fmean
from typing import Any, NamedTuple

from ssl_lib.caches.shard_reader import bytes_to_copy
from ssl_lib.caches.shards import Shards
from ssl_lib.caches.view_arrays import CachedViews
from ssl_lib.config.settings import Config
from ssl_lib.errors import InputError
from ssl_lib.io.storage import Folder
from ssl_lib.train.history import BEST
from sweep.planning.cost import Cost
from sweep.planning.growth import Growth
from sweep.planning.node_needs import NodeDisk, NodeNeeds, gigabytes
from sweep.planning.plan import Plan
from sweep.records.folder import stored_space
from sweep.records.trials import UNFINISHED, load_records
from sweep.terminal import note

HEAD_PARAMETERS = 12e6
MOST_ERROR = 4  # the factor by which `rough_sizes` may be too low
MANY = 100  # trials; a timed search is warned if the disk holds fewer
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
    from ssl_lib.train import build

    return CheckpointSizes(*build.checkpoint_bytes(config))


def out_bytes(
    plan: Plan, cost: Cost, sizes_of: Callable[[Config], CheckpointSizes] = rough_sizes
) -> float:
    """Of the checkpoints that are sure to come. Paused trials keep to the room that is left."""
    trials, again = cost.trials, cost.trained_again
    if is_timed(plan):
        trials = min(trials, len(plan.space.groups))
    stored = stored_space(plan.out)
    if stored and not Growth(plan.space, stored).epochs_before:  # or else they all start over
        trials -= sum(record.status not in UNFINISHED for record in load_records(plan.out))
        again -= encoders_in(plan.out / "confirm")
    return checkpoint_bytes(plan, max(0, trials), max(0, again), sizes_of)


def is_timed(plan: Plan) -> bool:
    """Whether time may end the search, so that nobody knows how many trials it will have."""
    return bool(plan.space.strategy.max_hours or plan.space.device_hours)


def trials_that_fit(plan: Plan) -> float:
    return free_bytes(plan.out) / (checkpoint_bytes(plan, MANY, 0, rough_sizes) / MANY)


def checkpoint_bytes(
    plan: Plan, trials: int, again: int, sizes_of: Callable[[Config], CheckpointSizes]
) -> float:
    """`again` counts the finalists' new seeds, which keep only their encoders."""
    if not trials + again:
        return 0
    configs, pruning = plan.space.corner_configs, plan.space.strategy.early_terminate
    kinds = {(c.ssl.code, c.model, c.train.optimizer): c for c in configs}
    sizes = [sizes_of(plan.data.with_pixels(config)) for config in kinds.values()]
    best, last = map(fmean, zip(*sizes, strict=True))
    rungs = len(pruning.rungs(max(config.train.epochs for config in configs)))
    completed = math.ceil(trials / pruning.eta**rungs)
    return (trials + again) * best + (completed + 1) * last  # one more is being written


def encoders_in(folder: Folder) -> int:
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
        size = cost.caches.bytes + needs.on(disk) + copies_for_streaming(plan, needs, disk)
        advice = *cost.caches.advice, needs.advice(disk)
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
    fitting = trials_that_fit(plan) if cost.trials and is_timed(plan) else MANY
    if fitting < min(MANY, plan.space.run_cap or MANY):
        note(f"{out} has room for about {fitting:.0f} more trials. A full disk stops the sweep.")


def copies_for_streaming(plan: Plan, needs: NodeNeeds, disk: NodeDisk) -> float:
    """Shards that an earlier release wrote are copied before they are streamed."""
    if needs.unpacked(disk) == needs.lacking(disk):
        return 0
    caches: dict[str, Shards] = {}
    for catalog in plan.data.catalogs.values():
        views = catalog.views_of(catalog.split()[0].train)
        sets = views.sets.values() if isinstance(views, CachedViews) else ()
        holders: tuple[Any, ...] = catalog.images, catalog.depth, catalog.views, *sets
        caches |= {each.shards.identity: each.shards for each in holders if each}
    return sum(map(bytes_to_copy, caches.values()))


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
