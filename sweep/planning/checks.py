"""Refuses what cannot work, before any costly work."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ssl_lib.caches.needs import SeenItems
from ssl_lib.config.corruptions import FOR_TUNING
from ssl_lib.config.pixel_format import PHOTOS
from ssl_lib.config.settings import Config
from ssl_lib.data.inspection import surveyed
from ssl_lib.data.survey import check_fit, check_scale
from ssl_lib.errors import InputError, error_context, some
from ssl_lib.evaluate.metrics.base import Metric, default_metric
from ssl_lib.transfer.spec import check_backbone
from sweep.planning import briefing, cost
from sweep.planning.disk import check_disks
from sweep.planning.notes import notes_on, on_unused_tables
from sweep.planning.plan import Plan
from sweep.planning.published import print_published
from sweep.planning.request import Scope
from sweep.planning.resuming import check_same_sweep
from sweep.records.priors import read_priors
from sweep.space.space import Space
from sweep.terminal import note, say

if TYPE_CHECKING:
    from ssl_lib.pretrained.frozen import FrozenEncoder

KNN_KEYS = {"eval.knn_k", "eval.knn_temperature"}
WITHOUT_LABELS = (
    " Only labels can, and these images have none. Label a few hundred in a table (data.labels), "
    "or sort them into a folder for each class and name the rest in data.unlabelled. Or train "
    "without comparing anything: fix one ssl.method and one model.init with --set, and add "
    "--set metric=rankme."
)


def check_plan(plan: Plan, scope: Scope) -> cost.Cost:
    """Refuses what cannot work, and returns what the rest will cost."""
    if scope != "cache":
        wandb_mode()
        with naming_unused_tables(plan):
            if scope == "compare":
                check_comparable(plan)
            check_metrics(plan.space, plan.metrics, plan.data.has_labels)
            check_labels(plan)
        check_models(plan)
    growth = check_same_sweep(plan, may_grow=scope == "run")
    for text in growth.describe(plan.out) if growth else ():
        note(text)
    if priors := read_priors(plan.space.strategy.prior_runs or (), plan.out):
        say("Priors", f"the best settings of {some([*priors])}")
    finals = plan.final_configs if plan.has_finals(scope) else []
    generated = [*(finals[0].eval.generated if finals else ())]
    if generated := generated + [*FOR_TUNING] * plan.space.tunes_robustness:
        from ssl_lib.corruptions.corrupt import check_available

        check_available(generated)

    has_references = bool(finals) and scope != "cache"
    for name, reference in plan.weights.references.items() if has_references else ():
        with error_context(f"references: {name}"):
            reference.read().network()
            check_reads_the_images(reference, plan)
    if finals and scope != "cache" and (sources := finals[0].transfer.sources):
        for config in plan.space.all_configs:
            check_backbone(config.model.architecture, plan.data.catalog_for(config).pixels)
        for name, each in plan.weights.references.items() if finals[0].transfer.references else ():
            with error_context(f"transfer.references: {name}"):
                check_backbone(each.architecture, each.preprocessing.pixels)
        briefing.print_checking(sources.values())
        for spec in plan.transfer_specs:
            briefing.print_transfer(spec)
    if has_references:
        print_published(plan)

    seen, catalogs = SeenItems(), [plan.data.catalog_for(config) for config in finals]
    for_search = cost.cache_work(seen.new(plan.search_needs(scope)))
    for_finals = cost.cache_work(seen.new(plan.data.final_needs(finals)))
    for_references = cost.cache_work(seen.new(plan.reference_needs() if has_references else ()))
    total = cost.cost_of(plan, scope, for_search, for_finals, for_references)
    check_disks(plan, total)
    briefing.print_streaming(plan, total.on_a_node)

    corrupted = (part for catalog in catalogs for part in plan.data.corrupted(catalog))
    for text in dict.fromkeys(
        notes_on(plan, has_references) + [text for part in corrupted for text in part.notes]
    ):
        note(text)
    return total


@contextmanager
def naming_unused_tables(plan: Plan) -> Iterator[None]:
    """Someone who is told that their images have no labels probably has them in that table."""
    advice = "" if plan.data.has_labels else on_unused_tables(plan.data.catalog)
    try:
        yield
    except InputError as error:
        raise InputError("\n".join(filter(None, [str(error), advice]))) from None


def check_reads_the_images(encoder: "FrozenEncoder", plan: Plan) -> None:
    """An encoder of ours that has its own bands and scale reads the files for itself."""
    if (pixels := encoder.preprocessing.pixels) == PHOTOS:
        return
    catalog = plan.data.catalog
    check_fit(pixels, catalog.headers)
    if pixels.low and pixels != catalog.pixels:
        for text in check_scale(pixels, surveyed(catalog.items, catalog.headers)):
            note(text)
    if catalog.config.eval.corruption_names and not pixels.is_rgb:
        raise InputError(f"It takes {pixels.kind}, and eval.corruptions are defined on RGB.")


def check_comparable(plan: Plan) -> None:
    config = plan.space.corner_configs[0]
    if not plan.data.has_labels:
        raise InputError(
            f"Comparing encoders needs labels, and {config.data.source} does not have two or more "
            "classes. Put each class in a folder of its own."
        )
    if config.transfer.sources:
        raise InputError("compare fine-tunes nothing. Use `ssl-sweep transfer` on each encoder.")


def check_metrics(space: Space, metrics: list[Metric], has_labels: bool = True) -> None:
    differing = set(space.parameters)
    if len({config.model.architecture for config in space.corner_configs}) > 1:
        differing.add("model.backbone")
    for metric in metrics:
        for config in space.corner_configs:
            if metric.scale_keys and (swept := metric.scale_keys(config) & differing):
                raise InputError(
                    f"metric: {metric.name} cannot rank trials that differ in {min(swept)}."
                    + WITHOUT_LABELS * (not has_labels)
                )
        if metric.needs_training and any(each.train.epochs == 0 for each in space.all_configs):
            raise InputError(f"metric: there is no {metric.name} when train.epochs is 0.")


def check_labels(plan: Plan) -> None:
    if plan.data.has_labels:
        for config in plan.final_configs if plan.finalists else ():
            if not plan.data.catalog_for(config).split()[0].classes:
                raise InputError(f"baseline: {config.data.source} has no labels to test on.")
        return
    if tasks := [*plan.space.corner_configs[0].transfer.sources]:
        raise InputError(
            f"transfer.{tasks[0]} is part of the final evaluation, which needs labels. "
            "Search without it, and then use `ssl-sweep transfer`."
        )
    if plan.metric.needs_labels:  # or the remedy below would be refused in its turn
        check_metrics(plan.space, [default_metric(has_labels=False)], has_labels=False)
    wants = {
        "metric=rankme": next((f"metric: {m.name}" for m in plan.metrics if m.needs_labels), ""),
        "ssl.label_fraction=0": any(c.ssl.label_fraction for c in plan.space.corner_configs)
        and "ssl.label_fraction",
        "eval.finalists=0": plan.space.corner_configs[0].eval.finalists and "eval.finalists",
    }
    if unmet := {remedy: what for remedy, what in wants.items() if what}:
        first, source = next(iter(unmet.values())), plan.data.catalog.config.data.source
        raise InputError(
            f"{first} needs labels, and {source} does not have "
            "two or more classes. Put each class in a folder of its own, or search without "
            f"labels: {' '.join(f'--set {remedy}' for remedy in unmet)}"
        )
    if idle := KNN_KEYS & plan.space.parameters.keys():
        raise InputError(f"{min(idle)} is swept, but has no effect without labels.")


def check_models(plan: Plan) -> None:
    """Builds whatever might fail to build, so that no caches are paid for in vain."""
    from ssl_lib.train.build import check_model, check_view_sizes, view_sizes

    space, weights = plan.space, plan.weights

    def teachers_of(config: Config) -> list[str]:
        options = config.ssl.options
        names = [each.name for each in weights.teachers_of(config).values()]
        return [*names, *config.ssl.code.load().stages_for(options)]

    for config in space.all_configs:
        check_view_sizes(config)
    workers = space.strategy.resources.workers_per_trial
    distinct = {
        (c.ssl.code, c.model, c.depth.channel, c.data.bands, *teachers_of(c), min(view_sizes(c))): c
        for c in space.all_configs
    }
    for config in map(plan.data.with_pixels, distinct.values()):
        for key, teacher in weights.teachers_of(config).items():
            with error_context(key):
                check_reads_the_images(teacher, plan)
        check_model(config, weights[config.model.init] if config.model.init else None, workers)


def wandb_mode() -> str:
    asked = os.environ.get("WANDB_MODE") or "online"
    if asked not in ("online", "offline", "disabled"):
        raise InputError(f"WANDB_MODE is {asked!r}. Allowed: online, offline or disabled.")
    return asked
