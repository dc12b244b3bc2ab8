"""The tables of the search: its best trials, what it cost, and what exactly ran."""

from collections import Counter
from typing import Any

from ssl_lib.errors import some
from sweep.planning.data_briefing import (
    describe_classes,
    describe_depth,
    describe_groups,
    describe_pixels,
    describe_splits,
    describe_views,
)
from sweep.records.ranking import pareto_front
from sweep.records.trials import Record
from sweep.report.formats import Table
from sweep.report.stored import StoredSweep
from sweep.space.loading import RECORDED
from sweep.terminal import count, show

MAX_TRIALS = 12
MAX_FRONT = 40


def best_trials(sweep: StoredSweep) -> list[Table]:
    if not sweep.ranking:
        return []
    note = "On the selection split, each at its best evaluation, so these figures are optimistic."
    if sweep.ranking[0].is_smoothed:
        note += " The order is by a moving average, with the completed trials first."
    title = f"The best {MAX_TRIALS} trials" if len(sweep.ranking) > MAX_TRIALS else "Trials"
    return [of_trials(sweep, title, sweep.ranking[:MAX_TRIALS], note)]


def front(sweep: StoredSweep) -> list[Table]:
    if len(sweep.metrics) < 2 or not sweep.ranking:
        return []
    trials = pareto_front(sweep.records, sweep.metrics, sweep.compared)
    within = " of their group" if sweep.compared else ""
    note = f"No other trial{within} is as good on every metric and better on one."
    note += f" The first {MAX_FRONT} of {len(trials)}." * (len(trials) > MAX_FRONT)
    return [of_trials(sweep, "The Pareto front", trials[:MAX_FRONT], note)]


def of_trials(sweep: StoredSweep, title: str, records: list[Record], note: str) -> Table:
    headings = ["Trial", "Status", *sweep.parameters, "Epochs", *(m.name for m in sweep.metrics)]
    rows = [
        [
            *(record.trial, record.status),
            *(show(record.effective_params.get(name)) for name in sweep.parameters),
            str(record.epochs),
            *(metric.show(record.best(sweep.metric).get(metric.name)) for metric in sweep.metrics),
        ]
        for record in records
    ]
    return Table(title, headings, rows, note, text_columns=2)


def duration(seconds: float) -> str:
    for unit, size in ("h", 3600), ("min", 60):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds:.0f} s"


def compute(sweep: StoredSweep) -> list[Table]:
    records = sweep.records
    spent, epochs = sum(r.seconds for r in records), sum(r.epochs for r in records)
    rows = [["The search", count(len(records), "trial"), f"{epochs:,}", duration(spent)]]
    runs = {
        run["folder"]: run for each in sweep.candidates.values() for run in each["runs"]
    }.values()
    if fresh := [run["training_seconds"] for run in runs if run["training_seconds"]]:
        rows.append(["Training again", count(len(fresh), "run"), "", duration(sum(fresh))])
    if evaluated := [run["evaluation_seconds"] for run in runs if run["evaluation_seconds"]]:
        rows.append(
            ["The final evaluation", count(len(evaluated), "encoder"), "", duration(sum(evaluated))]
        )
    if scored := [each["evaluation_seconds"] for each in sweep.references.values()]:
        rows.append(
            ["Scoring references", count(len(scored), "reference"), "", duration(sum(scored))]
        )
    if tuned := [
        x["seconds"] for run in runs for x in run.get("transfer", {}).values() if x["seconds"]
    ]:
        rows.append(["Fine-tuning", count(len(tuned), "run"), "", duration(sum(tuned))])
    note = "Time is summed over the trials' own processes, and leaves out building the caches."
    if pruned := [r for r in records if r.status == "pruned"]:
        spared = [r.settings["train.epochs"] - r.epochs for r in pruned]
        saved = sum(n * r.seconds / r.epochs for n, r in zip(spared, pruned, strict=True))
        share = f"{sum(spared) / (epochs + sum(spared)):.0%}"
        rows.append(
            ["Saved by ASHA", f"{len(pruned):,} stopped", f"{sum(spared):,}", duration(saved)]
        )
        note += f" ASHA spared {share} of the search's epochs; their time is estimated at each "
        note += "stopped trial's own rate."
    return [Table("Compute", ["", "Count", "Epochs", "Time"], rows, note)] if records else []


def what_ran(sweep: StoredSweep) -> list[Table]:
    space, data, records = sweep.space, sweep.data, sweep.records
    tally = Counter(record.status for record in records)
    machines = Counter(describe_device(**r.ran_on) for r in records if r.ran_on)
    starts = [f"{size:.0%}" for size in sorted({record.start_size for record in records})]
    seeds = sorted({run["seed"] for each in sweep.candidates.values() for run in each["runs"]})
    objectives = ", ".join(metric.name for metric in sweep.metrics)
    metadata: dict[str, Any] = {
        "Search": records and f"{space['method']}, seed {space['seed']}, on {objectives}",
        "Trials": ", ".join(f"{number:,} {status}" for status, number in tally.most_common()),
        "Compared": ", ".join(sweep.compared),
        "Recipe": records and space["recipe"],
        "References": some(
            [each["encoder"]["weights"] for each in sweep.references.values() if has_weights(each)],
            100,
        ),
        "Probe": sweep.rows and space["config"]["eval"].get("probe", "sgd"),
        "Data": data and describe_splits(data),
        "Classes": describe_classes(data["class_counts"])
        if "class_counts" in data
        else some(data.get("classes", []), 20),
        "Groups": data.get("groups") and describe_groups(data["groups"]),
        "Pixels": data.get("pixels") and describe_pixels(data["pixels"]),
        "Skipped": data.get("skipped") and count(len(data["skipped"]), "unreadable image"),
        "Protocol": data.get("protocol"),
        "Depth": data.get("depth") and describe_depth(data["depth"], with_revision=True),
        "3D views": data.get("views") and describe_views(data["views"]),
        "Resolution": any(record.start_size < 1 for record in records)
        and f"progressive, from {some(starts)} of the full size",
        "Final seeds": some([*map(str, seeds)], 20),
        "Devices": some(list(machines)),
        "Versions": listed(space[RECORDED]["versions"]),
        "Latest command's": listed(space[RECORDED].get("latest_versions", {})),
        "Data's fingerprint": space[RECORDED]["data"],
    }
    rows = [[name, text] for name, text in metadata.items() if text]
    return [Table("What ran", ["", ""], rows, text_columns=2)]


def has_weights(reference: dict[str, Any]) -> bool:
    return bool(reference["encoder"] and reference["encoder"]["weights"])


def describe_device(
    device: str,
    precision: str = "",
    workers: str = "",
    gpu_step: str = "",
    why_slower: str = "",
    **_: str,
) -> str:
    gpu_step = why_slower or gpu_step
    details = [f"in {precision}" * bool(precision), f"({gpu_step})" * bool(gpu_step)]
    return " ".join(filter(None, [workers and f"{workers} ×", device, *details]))


def listed(versions: dict[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in versions.items())


def bad_ends(sweep: StoredSweep) -> list[Table]:
    bad = [record for record in sweep.records if record.reason]
    rows = [[each.trial, each.status, (each.reason or "")[:300]] for each in bad[:MAX_TRIALS]]
    note = f"The first {MAX_TRIALS} of {len(bad)}; results.csv has all." * (len(bad) > MAX_TRIALS)
    return (
        [Table("Trials that ended badly", ["Trial", "Status", "Cause"], rows, note, 3)]
        if bad
        else []
    )
