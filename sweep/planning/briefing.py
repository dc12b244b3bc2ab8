"""Tells the user what is about to happen: the plan, and with `--dry-run` its cost."""

import math
from collections.abc import Iterable

from ssl_lib.caches.catalog import MAX_SELECTION
from ssl_lib.config.settings import Config
from ssl_lib.errors import some
from ssl_lib.evaluate.metrics.base import standard_error
from ssl_lib.io.storage import Folder
from ssl_lib.transfer.recipes import MODELS
from ssl_lib.transfer.spec import TransferSpec
from sweep.planning import cost
from sweep.planning.disk import copies_for_streaming, free_bytes, is_timed, out_bytes
from sweep.planning.flops import online_flops, step_flops
from sweep.planning.node_needs import NodeDisk, NodeNeeds, gigabytes
from sweep.planning.plan import Plan
from sweep.space.parameters import Choice, Parameter, as_label
from sweep.space.space import Space
from sweep.terminal import count, note, say, show_params

DESCRIBED_APART = ("images", "depth", "corruptions", "corrupted_depth")  # of the caches


def describe_parameter(parameter: Parameter) -> str:
    if isinstance(parameter, Choice):
        return some([str(as_label(value)) for value in parameter.values], 8)
    scale = " on a log scale" if parameter.log else ""
    step = f" in steps of {parameter.step:g}" if parameter.step else ""
    return f"{parameter.low:g} to {parameter.high:g}{scale}{step}"


def print_search(space: Space) -> None:
    strategy = space.strategy
    limits = [f"up to {count(space.run_cap, 'trial')}"] if space.run_cap else []
    if strategy.max_hours:
        limits.append(f"starting none after {strategy.max_hours:g} hours")
    if space.device_hours:
        limits.append(f"within {space.device_hours:g} device hours")
    say("Sweep", f"{strategy.name}: {strategy.method} search, {', '.join(limits)}")
    for name, parameter in space.parameters.items():
        say("", f"{name}: {describe_parameter(parameter)}")

    epochs = max(config.train.epochs for config in space.corner_configs)
    stopping, pruning = strategy.early_terminate, "no pruning"
    if rungs := stopping.rungs(epochs):
        at = some([*map(str, rungs)])
        pruning = f"only the best 1 in {stopping.eta:g} goes on at each rung (epoch {at})"
    elif stopping.model_fields_set:
        pruning += ", as trials end before early_terminate's first rung"
    say("Trials", f"{strategy.recipe} recipe, up to {count(epochs, 'epoch')}; {pruning}")
    if space.compared:
        groups = count(len(space.groups), "group")
        say("Compared", f"{' and '.join(space.compared)}: {groups}, each searched on its own")
    if space.other_objectives:
        names = [str(objective.name) for objective in (strategy.metric, *space.other_objectives)]
        say("Metrics", f"a Pareto front of {' and '.join(names)}; the first prunes and ranks")


def print_finals(space: Space, trial: str | None = None) -> None:
    settings = space.corner_configs[0].eval
    which = {1: "The best trial", math.inf: "Every trial"}.get(
        space.finalists, f"The best {space.finalists} trials"
    )
    which = f"Trial {trial}" if trial else which + " of each group" * bool(space.compared)
    if space.baseline:
        is_tuned = all(map(space.is_searched, space.baselines))
        settings_of = "the best trial with " * is_tuned + show_params(space.baseline)
        which += f" and the baseline ({settings_of})"
    again = f"retrained on {count(settings.seeds, 'new seed')} and " if settings.seeds else ""
    say("Finalists", f"{which} will be {again}tested.")
    of_sgd = f"a linear probe of {count(settings.probe_epochs, 'epoch')}"
    tests = f"The tests are kNN, {of_sgd if settings.probe == 'sgd' else 'a convex probe'}, and "
    if names := settings.corruption_names:
        severities = some([*map(str, settings.severities)])
        say("", f"{tests}{count(len(names), 'corruption')} at severity {severities}.")
    else:
        say("", f"{tests}no corruptions (--set eval.corruptions=all adds them).")
    if references := space.strategy.references:
        say("References", f"{some(references, 8)}, as they are")


def print_if_finals_dominate(total: cost.Cost) -> None:
    search = total.flops["the search"]
    if total.final_flops > 2 * search > 0:
        note(
            f"The final evaluation takes roughly {total.final_flops / search:.0f} times the "
            "search's compute. --dry-run gives its parts."
        )


def print_cost(plan: Plan, total: cost.Cost) -> None:
    space, (splits, _), work = plan.space, plan.data.catalog.split(), total.caches
    images = {stage: count(number, "image") for stage, number in work.images.items()}
    maps = count(work.images["depth"], "depth map")
    more = "".join(
        f"; {stage} of {images[stage]}" for stage in images if stage not in DESCRIBED_APART
    )
    say("Caches", f"{count(work.images['images'], 'image')} and {maps} to compute{more}")
    if copies := work.images["corruptions"]:
        their_maps = count(work.images["corrupted_depth"], "depth map")
        say("", f"{count(copies, 'corrupted image')}, and {their_maps} of those")
    print_disks(plan, total)
    if total.encoders:
        say(
            "Final",
            f"up to {count(total.encoders, 'encoder')} will be tested, and "
            f"{total.trained_again} must be trained first",
        )

    if online := [config for config in space.corner_configs if config.views.mode == "online"]:
        print_online(
            max(online, key=lambda c: (online_flops(c), c.train.batch_size)),
            len(splits.train),
        )

    flops = sum(total.flops.values())
    scope = ", counting one trial of the search" if total.trials and not space.run_cap else ""
    if plan.out.has("trials"):
        scope += ", counting the training and evaluation that are done already"
    say("Compute", in_hours(flops) + scope)
    if parts := [f"{name} {part / flops:.0%}" for name, part in total.flops.items() if part]:
        say("", ", ".join(parts))
    if work.core_seconds:
        say("", f"and {roughly(work.core_seconds / 3600)} core hours of CPUs to corrupt images")

    selection = min(len(splits.selection), MAX_SELECTION)
    error = f"standard error of up to {100 * standard_error(selection):.1f} points"
    say("Selection", f"{count(selection, 'image')}, on which an accuracy has a {error}")


def print_disks(plan: Plan, total: cost.Cost) -> None:
    def place(folder: Folder) -> str:
        return f"{folder}" + (
            "" if folder.is_remote else f" ({gigabytes(free_bytes(folder))} free)"
        )

    cache, needs = plan.data.cache, total.on_a_node
    if cache.is_remote:
        say("Disk", f"about {gigabytes(total.caches.bytes)} in {cache}")
        if size := needs.on(NodeDisk(math.inf)):
            say("", f"up to {gigabytes(size)} on each node")
    else:
        disk = NodeDisk.here(cache)
        size = total.caches.bytes + needs.on(disk) + copies_for_streaming(plan, needs, disk)
        say("Disk", f"about {gigabytes(size)} in {place(cache)}")
    if size := out_bytes(plan, total):
        bound = "at least" if total.trials and is_timed(plan) else "about"
        say("", f"{bound} {gigabytes(size)} in {place(plan.out)}")


def print_streaming(plan: Plan, needs: NodeNeeds) -> None:
    cache = plan.data.cache
    disk = NodeDisk(math.inf) if cache.is_remote else NodeDisk.here(cache)
    if (lacking := needs.lacking(disk)) > (room := needs.room_under_cap(disk)):
        say(
            "Streaming",
            f"the arrays need {gigabytes(lacking)}, and data.max_unpacked_gb leaves "
            f"{gigabytes(room)}; those that do not fit are read from the shards"
            + ", with a request for each image in each epoch"
            * cache.is_remote,
        )


def print_checking(sources: Iterable[str]) -> None:
    say("Checking", f"every image and annotation of {some([*dict.fromkeys(sources)])}")


def print_transfer(spec: TransferSpec) -> None:
    data, recipe = spec.data, spec.recipe
    sizes = f"{data['train']:,} train, {data['test']:,} test; {data['classes']:,} classes"
    say("Transfer", f"{spec.task} on {data['title']}: {sizes}")
    steps = f"{count(recipe.steps, 'step')} of {count(recipe.batch_size, 'image')}"
    say("", f"{MODELS[spec.task]}, {steps} at {recipe.size} px, rate {recipe.lr:g}")
    if spec.empty:
        note(f"Not trained on, as nothing in them is annotated: {len(spec.empty):,}.")


def in_hours(flops: float) -> str:
    hours = [
        f"{roughly(flops / rate / 3600)} {device} hours (at {rate / 1e12:g} TFLOP/s)"
        for device, rate in cost.ASSUMED_FLOPS.items()
    ]
    return f"very roughly {' or '.join(hours)}"


def roughly(number: float) -> str:
    return f"{float(f'{number:.2g}'):g}"


def print_online(config: Config, images: int) -> None:
    planes, size = config.views.planes, config.view_size
    views = config.train.batch_size * (config.ssl.num_views + config.augment.small_crops)
    share = online_flops(config) / step_flops(config)
    say(
        "Online",
        f"a step renders {views:,} views of {planes} planes, for roughly {share:.0%} more time",
    )
    if config.views.synthesizer == "layered":
        say("", "it makes them from each image and its depth, so none is stored")
    else:
        stored = images * planes * size**2 * (4 + config.depth.channel)
        say("", f"the planes take {stored / 1e9:.2f} GB, mapped from disk and shared by all trials")
