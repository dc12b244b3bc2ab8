"""What the user should know about a plan, although it can go ahead."""

import math
from collections import Counter
from collections.abc import Iterator

from ssl_lib.caches.catalog import Catalog
from ssl_lib.data.items import HELD_OUT
from ssl_lib.errors import some
from sweep.planning.data import DataPlan
from sweep.planning.plan import Plan
from sweep.space.space import Space

SELECTION_KEYS = {  # the settings that change which images a trial is scored on
    *("data.source", "data.classes", "data.limit", "data.seed", "data.label_column"),
    *("data.labels", "data.group_column", "data.split_column", "data.selection_fraction"),
    *("data.test_fraction", "eval.protocol"),
}
IMBALANCE = 3  # the ratio of the largest class to the smallest from which accuracy misleads


def notes_on(plan: Plan, has_references: bool = False) -> list[str]:
    notes = [*plan.space.notes, *on_evaluation(plan), *on_data(plan.space, plan.data)]
    notes += [*on_search(plan.space), *on_models(plan), *on_imbalance(plan)]
    return list(dict.fromkeys([*notes, *(on_references(plan) if has_references else ())]))


def on_models(plan: Plan) -> Iterator[str]:
    for asked, config in plan.space.rounded_crop_sizes():
        yield (
            f"{config.model.init or config.model.backbone} does not take {asked} px, so its "
            f"data.crop_size is {config.data.crop_size}."
        )
    for config in plan.space.corner_configs:
        if plan.metric.is_knn and not config.ssl.code.load().suits_knn:
            yield (
                f"kNN undervalues {config.ssl.method}, so its trials are pruned only against one "
                "another. metric: linear_top1 ranks it more fairly."
            )


def on_imbalance(plan: Plan) -> Iterator[str]:
    sizes = Counter(item.label for item in plan.data.catalog.split()[0].train if item.label)
    metric = plan.metric
    if not (plan.data.has_labels and metric.is_accuracy) or metric.is_balanced:
        return
    (commonest, most), *_, (rarest, fewest) = sizes.most_common()
    if most >= IMBALANCE * fewest:
        yield (
            f"The classes are unequal: always guessing {commonest} scores "
            f"{most / sizes.total():.0%}, and {rarest} is only {fewest / sizes.total():.1%} of the "
            f"images, so {metric.name} hardly sees the rare ones. To weigh every class alike, add "
            f"--set metric={'knn' if metric.is_knn else 'linear'}_balanced."
        )


def on_references(plan: Plan) -> Iterator[str]:
    for name, encoder in plan.weights.references.items():
        settings = encoder.metadata["settings"]
        if settings["depth.channel"] and settings["depth.source"] != "dpt":
            yield f"{name} was trained on other depth than DPT's, so it is scored with depth at 0."
        if encoder.is_ours and "data" in encoder.metadata:
            yield f"If {name} was trained on any of these test images, its figures are too high."


def on_evaluation(plan: Plan) -> Iterator[str]:
    space, has_labels = plan.space, plan.data.has_labels
    if not (space.strategy.metric.name or has_labels):
        yield f"There are no labels, so this is searching on {plan.metric.name}."
    if space.finalists and not has_labels:
        yield "There are no labels, so there will be no final evaluation."
    elif space.baseline and not plan.finalists:
        yield "There are no finalists, so the baseline will not be trained."
    elif untuned := space.untuned_in_baseline:
        yield (
            f"The trials are tuned over {some(untuned)}, and the baseline is not, which favours "
            f"them. To tune both alike, sweep {some([*space.baseline])} too, and list that in "
            "eval.compare_by."
        )
    if space.strategy.references and not plan.finalists:
        yield "There is no final evaluation, so the references will not be scored."
    if space.corner_configs[0].eval.probe != "sgd":
        for name in sorted(space.given & {"eval.probe_epochs", "eval.probe_lrs"}):
            yield f"{name} has no effect unless eval.probe is sgd."
    transfer = space.corner_configs[0].transfer
    if transfer.sources and not plan.finalists:
        yield "There are no finalists, so nothing will be fine-tuned."
    elif not transfer.sources and any(transfer.model_dump().values()):
        yield "transfer names no data for any task, so its settings have no effect."
    for name in sorted(SELECTION_KEYS & space.baseline.keys()):
        yield f"The baseline sets {name}, so it may be tested on different images."


def on_data(space: Space, data: DataPlan) -> Iterator[str]:
    for catalog in data.catalogs.values():
        splits, _ = catalog.split()
        yield from on_catalog(catalog)
        yield from on_fractions(space, catalog)
        if max(config.train.batch_size for config in space.corner_configs) > len(splits.train):
            yield f"A batch is at most all {len(splits.train)} training images."
        for config in space.corner_configs:
            with config.ssl.code.error_context():
                yield from [*config.ssl.code.load().plan_notes(config, len(splits.train))]


def on_catalog(catalog: Catalog) -> Iterator[str]:
    splits, _ = catalog.split()
    yield from catalog.notes + splits.notes
    yield from filter(None, [on_unused_tables(catalog)])
    spellings = Counter(name.casefold() for name in splits.classes)
    if alike := [name for name in splits.classes if spellings[name.casefold()] > 1]:
        yield f"These are different classes, though only their letter case differs: {some(alike)}."
    tested = {item.label for item in splits.for_final_figures}
    if catalog.config.data.group_column and (lacking := sorted({*splits.classes} - tested)):
        yield f"With whole groups held out, the test has no image of {some(lacking)}."


def on_unused_tables(catalog: Catalog) -> str:
    if not catalog.unused_tables:
        return ""
    return (
        f"Tables among the images that are not used: {some(catalog.unused_tables)}. To take labels "
        "from one, add --set data.labels=FILE, and perhaps data.label_column."
    )


def on_fractions(space: Space, catalog: Catalog) -> Iterator[str]:
    held_out = len({item.split for item in catalog.items} & {*HELD_OUT})
    is_paper = catalog.config.eval.protocol == "paper"
    idle = {"data.selection_fraction": held_out > 1 or is_paper, "data.test_fraction": held_out}
    for name in sorted(space.given & idle.keys()):
        if idle[name]:
            yield f"{name} has no effect, since the source has that split already."


def on_search(space: Space) -> Iterator[str]:
    for config in space.corner_configs:
        usual, train = space.defaults_of(config.ssl.method), config.train
        has_usual_rate = (train.lr, train.lr_scale) == (usual["train.lr"], 1)
        if train.optimizer != usual["train.optimizer"] and has_usual_rate:
            yield (
                f"train.lr is {train.lr:g}, which was chosen for {usual['train.optimizer']}. "
                f"{train.optimizer} usually needs another rate, so set it or sweep it."
            )
    for name in sorted(SELECTION_KEYS & space.parameters.keys()):
        yield f"Trials that differ in {name} are scored on different images."
    if (space.run_cap or math.inf) < len(space.groups):
        yield f"run_cap leaves some values of {some(space.compared)} untried."
