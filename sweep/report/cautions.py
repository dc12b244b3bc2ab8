"""What a reader must know before relying on a sweep's figures."""

from collections.abc import Iterator

from ssl_lib.errors import some
from sweep.planning.data_briefing import describe_leaks
from sweep.planning.notes import IMBALANCE
from sweep.report.classes import ClassFigures
from sweep.report.stored import StoredSweep
from sweep.terminal import count

FEW_GROUPS, FEW_IMAGES = 10, 5  # in the test split, and of one class in it
OF_THE_REST = "Its means are of the seeds that have figures."


def cautions_of(sweep: StoredSweep) -> list[str]:
    unfinished = ["This sweep has not finished, and its answer may change."]
    return [
        *sweep.losses,
        *unfinished * (not sweep.is_complete),
        *on_data(sweep),
        *on_runs(sweep),
        *on_tests(sweep),
        *on_classes(sweep),
    ]


def on_data(sweep: StoredSweep) -> Iterator[str]:
    if sweep.data and not sweep.data["test"]:
        yield (
            "eval.protocol is paper: the images that give the final figures also chose the trials, "
            "the epochs and the probes' rates, which flatters those figures."
        )
    yield from (f"The data has {text}" for text in describe_leaks(sweep.data or {}))
    groups = sweep.data.get("groups") or {}
    if sweep.scores.samples and 0 < groups.get("test", 0) < FEW_GROUPS:
        yield (
            f"The test images come from only {count(groups['test'], 'group')}, so little can be "
            "said of other groups. A larger data.test_fraction would hold out more."
        )


def on_runs(sweep: StoredSweep) -> Iterator[str]:
    counts_against = bool(sweep.scores.samples)
    for name, candidate in sweep.candidates.items():
        title, runs = sweep.title_of(name), candidate["runs"]
        for status in "diverged", "failed", "unfinished":
            if lost := sum(run["status"] == status for run in runs):
                state = "not finished" if status == "unfinished" else status
                effect = OF_THE_REST
                if status == "diverged" and counts_against:
                    effect = "Such a seed counts as no better than guessing the commonest class."
                yield (
                    f"Of the {count(len(runs), 'seed')} of {title}, "
                    f"{lost} {'has' if lost == 1 else 'have'} {state}. {effect}"
                )
    every = {name: each["runs"] for name, each in sweep.candidates.items()}
    for name, own in (every | {name: [each] for name, each in sweep.references.items()}).items():
        for task in sweep.transfers:
            tuned = (run.get("transfer", {}).get(task, {}) for run in own)
            if lost := sum(each.get("status") == "diverged" for each in tuned):
                effect = "Such a seed counts as 0." if counts_against else OF_THE_REST
                title, seeds = sweep.title_of(name), count(lost, "seed")
                yield f"Fine-tuning {title} for {task} diverged with {seeds}. {effect}"
        if any(run.get("probe_converged") is False for run in own):
            yield f"The convex probe of {sweep.title_of(name)} has not converged."
    if sweep.untuned:
        yield (
            f"The trials were tuned over {some(sweep.untuned)}, and the baseline was not, which "
            "favours them."
        )


def on_tests(sweep: StoredSweep) -> Iterator[str]:
    if sweep.evaluated and sweep.metric.needs_corruptions and sweep.headline.benchmark == "clean":
        yield (
            "The search was for robustness, but no corruption of ImageNet-C that it was not tuned "
            "on has been evaluated, so the answer rests on clean images."
        )
    clean = (row for row in sweep.rows if row["benchmark"] == "clean")
    if len({(row["images"], row.get("sample")) for row in clean}) > 1:
        yield "The settings compared here are tested on different images."
    if any(row["depth"] == "given" and row["corruption"] for row in sweep.rows):
        yield (
            "Depth is given, not estimated: a corrupted image keeps its clean original's map, "
            "which flatters the robustness of encoders with a depth channel."
        )


def on_classes(sweep: StoredSweep) -> Iterator[str]:
    figures = ClassFigures(sweep)
    for name, recalls in [*figures.recalls.items()][:1]:
        if untested := [label for label in sweep.data["classes"] if label not in recalls]:
            yield f"The test split has no image of {some(untested)}, so no figure counts those."
        few = [label for label, size in figures.sizes.items() if size < FEW_IMAGES]
        if few and sweep.metric.is_balanced:
            yield (
                f"There are fewer than {FEW_IMAGES} test images of {some(few)}, which makes a "
                "balanced figure vague."
            )
        if missed := [label for label, recall in recalls.items() if not recall]:
            text = f"No test image of {some(missed)} is recognised by {sweep.title_of(name)}."
            advice = " With metric: knn_balanced, rare classes would weigh as much as common ones."
            sizes = sweep.data.get("class_counts", {}).values()
            is_unequal = max(sizes, default=0) >= IMBALANCE * min(sizes, default=1)
            yield text + advice * (is_unequal and not sweep.metric.is_balanced)
