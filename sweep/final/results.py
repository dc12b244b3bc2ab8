"""The files that are derived from the final evaluation's results."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import cache
from itertools import product
from typing import Any

import pyarrow as pa

from ssl_lib.caches.corruption_arrays import CorruptedImages
from ssl_lib.caches.dataset import Dataset
from ssl_lib.config.corruptions import BENCHMARK_OF, FOR_TUNING
from ssl_lib.evaluate.predictions import BALANCED
from sweep.final.candidates import Candidate
from sweep.final.comparisons import Comparisons
from sweep.final.hits import Row, hits_table, name_of, sample_of
from sweep.final.intervals import Sample
from sweep.final.job import FinalJob
from sweep.final.jobs import FinalJobs
from sweep.final.names import REFERENCE
from sweep.final.predictions import SCHEMA, predictions_table
from sweep.final.references import Reference, name_of_start
from sweep.final.scores import SHOTS, FinalScores
from sweep.final.scoring import Scoring
from sweep.final.transfers import TransferJob
from sweep.planning.plan import Plan
from sweep.planning.published import match_rows
from sweep.records.folder import FIGURES, FINALISTS, HITS, INTERVALS, PREDICTIONS
from sweep.records.trials import FORMAT

TEXT, WHOLE, REAL = pa.string(), pa.int64(), pa.float64()
OF_FIGURES = pa.schema(
    {"trial": TEXT, "baseline": pa.bool_(), "seed": WHOLE}
    | {"benchmark": TEXT, "corruption": TEXT, "severity": WHOLE, "depth": TEXT}
    | {"metric": TEXT, "value": REAL, "split": TEXT, "images": WHOLE, "synthesizer": TEXT}
    | {"official": pa.bool_(), "tuned_on": pa.bool_(), "data": TEXT}
)
OF_INTERVALS = pa.schema(
    {"trial": TEXT, "benchmark": TEXT, "group": TEXT, "depth": TEXT, "metric": TEXT}
    | {"complete": pa.bool_(), "seeds": WHOLE, "mean": REAL, "low": REAL, "high": REAL}
    | {"versus": TEXT, "gain": REAL, "gain_low": REAL, "gain_high": REAL}
    | {"covers": TEXT, "gain_covers": TEXT, "gain_level": REAL}
)


def write_final_results(plan: Plan, final: FinalJobs, asked: list[str]) -> None:
    settings, jobs, candidates = final.config.eval, final.of_runs, final.candidates
    results = {folder: job.result for folder, job in jobs.items()}
    finalists = {
        "format": FORMAT,
        "asked": asked,
        "corruptions": settings.corruption_names,
        "severities": settings.severities,
        "transfer": {x.task: x.data | {"steps": x.recipe.steps} for x in plan.transfer_specs},
        "entrants": [describe_candidate(plan, each, jobs, results) for each in candidates],
        "references": [describe_reference(reference, final) for reference in final.references],
        "encoders": final.timing.by_name,
        "untuned": plan.space.untuned_in_baseline,
        "timed_on": final.timing.stored.get("device"),
        "published": match_rows(plan, {x.name: plan.space.config(x.settings) for x in candidates}),
    }
    rows = [
        {"trial": candidate.name, "baseline": candidate.is_baseline, **row}
        for candidate in candidates
        for run in candidate.runs
        for row in rows_of_run(plan, jobs[run.folder], results[run.folder])
    ]
    rows += [
        {"trial": name, "baseline": False, "seed": None, **row}
        for name, job in final.of_references.items()
        for row in (
            *rows_of(plan, job.dataset, job.scoring, job.scoring.result),
            *rows_of_transfers(job.transfers),
        )
    ]
    samples = name_samples(rows, final) if final.references else {}
    if final.references:
        plan.out.write_table(HITS, hits_table(rows, samples))
        tables = [SCHEMA.empty_table(), *predictions_of(plan, final)]
        plan.out.write_table(PREDICTIONS, pa.concat_tables(tables))
    with_all_labels = [row for row in rows if row["benchmark"] != SHOTS]
    plan.out.write_table(FIGURES, pa.Table.from_pylist(with_all_labels, OF_FIGURES))
    plan.out.write_json(FINALISTS, finalists)
    rivals = {x.name: x.versus for x in candidates} | dict.fromkeys(final.of_references)
    comparisons = Comparisons(finalists, FinalScores(finalists, rows, samples), plan.metric)
    intervals = list(intervals_of(comparisons, rivals))
    plan.out.write_table(INTERVALS, pa.Table.from_pylist(intervals, OF_INTERVALS))


def name_samples(rows: list[Row], final: FinalJobs) -> dict[str, Sample]:
    """Gives each row the name of its images, which sets of the same images share."""
    lists = {id(images): images for images in final.originals.values()}
    names = {key: name_of(images) for key, images in lists.items()}
    for row in rows:
        if "set" in row:
            row["sample"] = names[id(final.originals[row["set"]])]
    return {names[key]: sample_of(images) for key, images in lists.items()}


def predictions_of(plan: Plan, final: FinalJobs) -> Iterator[pa.Table]:
    splits_of = cache(lambda catalog: catalog.split()[0])
    for candidate in final.candidates:
        for run in candidate.runs:
            if (scoring := final.of_runs[run.folder].scoring) and scoring.has_predictions:
                splits = splits_of(plan.data.catalog_for(run.config))
                yield predictions_table(candidate.name, run.config.train.seed, scoring, splits)
    for name, job in final.of_references.items():
        if job.scoring.has_predictions:
            yield predictions_table(name, None, job.scoring, splits_of(final.catalog))


def describe_reference(reference: Reference, final: FinalJobs) -> dict[str, Any]:
    job, encoder = final.of_references[reference.name], reference.encoder
    return {
        "trial": reference.name,
        "kind": reference.kind,
        "folder": final.folder_of(reference),
        "encoder": encoder and encoder.as_scored_on(final.catalog.pixels).as_json(),
        **describe_scoring(job.scoring.result),
        "transfer": describe_transfers(job.transfers, final.folder_of(reference)),
    }


def describe_transfers(transfers: list[TransferJob], folder: str) -> dict[str, Any]:
    return {
        each.spec.task: {"folder": f"{folder}/{each.place}"}
        | {k: v for k, v in each.state.items() if k in ("status", "seconds")}
        for each in transfers
    }


def describe_scoring(result: dict[str, Any]) -> dict[str, Any]:
    chosen = {x: result.get(x) for x in ("probe_lr", "probe_c", "probe_converged", "selection")}
    return chosen | {"evaluation_seconds": result.get("seconds", 0)}


def describe_candidate(
    plan: Plan, candidate: Candidate, jobs: dict[str, FinalJob], results: dict[str, dict[str, Any]]
) -> dict[str, Any]:
    runs = []
    for run in candidate.runs:
        record, result = jobs[run.folder].record, results[run.folder]
        status = "evaluated" if result and jobs[run.folder].is_done else "unfinished"
        runs.append(
            {
                "seed": run.config.train.seed,
                "folder": run.folder,
                "fresh": run.is_fresh,
                "status": record.status if record and record.reason else status,
                "training_seconds": record.seconds if record and run.is_fresh else 0,
                **describe_scoring(result),
                "transfer": describe_transfers(jobs[run.folder].transfers, run.folder),
            }
        )
    config = plan.space.config(candidate.settings)  # with the user's name for its weights
    return {
        "trial": candidate.name,
        "params": candidate.params,
        "versus": candidate.versus,
        "tuned_as": candidate.tuned_as,
        "start": REFERENCE + name_of_start(config) if config.train.epochs else None,
        "runs": runs,
    }


def rows_of(
    plan: Plan, dataset: Dataset, scoring: Scoring, result: dict[str, Any]
) -> Iterator[Row]:
    split = {"split": "selection" if dataset.selection_is_final else "test"}
    for identity, of_set in described_sets(plan, scoring).items():
        for depth, figures in result.get("sets", {}).get(identity, {}).items():
            hits = result.get("hits", {}).get(identity, {}).get(depth, {})
            for metric, value in figures.items():
                measured = {"depth": depth, "metric": metric, "value": value}
                yield split | of_set | measured | {"hits": hits.get(BALANCED.get(metric, metric))}


def described_sets(plan: Plan, scoring: Scoring) -> dict[str, Row]:
    sets: dict[str, Row] = {}
    for identity, images in scoring.sets.items():
        row = {"set": identity, "benchmark": "clean", "images": len(images.labels)}
        sets[identity] = row | {"tuned_on": False}
        if isinstance(images, CorruptedImages):
            sets[identity] |= {
                "benchmark": BENCHMARK_OF[images.corruption],
                "corruption": images.corruption,
                "severity": images.severity,
                "official": images.is_official,
                "tuned_on": plan.space.tunes_robustness and images.corruption in FOR_TUNING,
            }
    for identity, (shots, draw) in scoring.shot_sets.items():
        sets[identity] = sets[scoring.clean] | {"benchmark": SHOTS, "shots": shots, "draw": draw}
    return sets


def rows_of_run(plan: Plan, job: FinalJob, result: dict[str, Any]) -> Iterator[dict[str, Any]]:
    views = job.config.views
    synthesizer = None if views.mode == "none" else views.synthesizer
    of_run = {"seed": job.config.train.seed, "synthesizer": synthesizer}
    yield from (of_run | row for row in rows_of(plan, job.dataset, job.tests, result))
    yield from (of_run | row for row in rows_of_transfers(job.transfers if result else []))


def rows_of_transfers(transfers: list[TransferJob]) -> Iterator[Row]:
    for transfer in transfers:
        state, data = transfer.state, transfer.spec.data
        of_task = {"benchmark": transfer.spec.task, "data": data["title"], "split": "test"}
        of_task |= {"images": data["test"], "depth": state.get("depth"), "tuned_on": False}
        for metric, value in state.get("figures", {}).items():
            yield of_task | {"metric": metric, "value": value}


def intervals_of(comparisons: Comparisons, rivals: dict[str, str | None]) -> Iterator[Row]:
    """`rivals` has every encoder's name, with that of its baseline."""
    scores = comparisons.scores
    for (name, versus), figure in product(rivals.items(), scores.figures):
        if (own := scores.of(name, figure)) is None:
            continue
        row = {"trial": name, **asdict(figure), "depth": scores.depth(name, figure), **asdict(own)}
        row |= {"complete": scores.is_complete(figure), "seeds": len(scores.values(name, figure))}
        if versus and (gain := comparisons.gain(name, versus, figure)):
            row |= {"versus": versus, "gain": gain.mean, "gain_covers": gain.covers}
            row |= {"gain_low": gain.low, "gain_high": gain.high, "gain_level": gain.level}
        yield row | {"covers": own.covers}
