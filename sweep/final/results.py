"""The files that are derived from the final evaluation's results."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import pyarrow as pa

from ssl_lib.caches.corruption_arrays import CorruptedImages
from ssl_lib.config.corruptions import BENCHMARK_OF, FOR_TUNING
from sweep.final.candidates import Candidate
from sweep.final.job import FinalJob
from sweep.final.scores import FinalScores
from sweep.planning.plan import Plan
from sweep.records.folder import FIGURES, FINALISTS, INTERVALS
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
)


def write_final_results(
    plan: Plan, candidates: list[Candidate], jobs: dict[str, FinalJob], asked: list[str]
) -> None:
    settings = plan.space.corner_configs[0].eval
    results = {folder: job.result for folder, job in jobs.items()}
    finalists = {
        "format": FORMAT,
        "asked": asked,
        "corruptions": settings.corruption_names,
        "severities": settings.severities,
        "transfer": {x.task: x.data | {"steps": x.recipe.steps} for x in plan.transfer_specs},
        "entrants": [describe_candidate(candidate, jobs, results) for candidate in candidates],
    }
    rows = [
        {"trial": candidate.name, "baseline": candidate.is_baseline, **row}
        for candidate in candidates
        for run in candidate.runs
        for row in rows_of(plan, jobs[run.folder], results[run.folder])
    ]
    plan.out.write_table(FIGURES, pa.Table.from_pylist(rows, OF_FIGURES))
    plan.out.write_json(FINALISTS, finalists)
    intervals = list(intervals_of(FinalScores(finalists, rows), candidates))
    plan.out.write_table(INTERVALS, pa.Table.from_pylist(intervals, OF_INTERVALS))


def describe_candidate(
    candidate: Candidate, jobs: dict[str, FinalJob], results: dict[str, dict[str, Any]]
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
                "probe_lr": result.get("probe_lr"),
                "training_seconds": record.seconds if record and run.is_fresh else 0,
                "evaluation_seconds": result.get("seconds", 0),
                "transfer": {
                    each.spec.task: {"folder": f"{run.folder}/{each.place}"}
                    | {k: v for k, v in each.state.items() if k in ("status", "seconds")}
                    for each in jobs[run.folder].transfers
                },
            }
        )
    return {
        "trial": candidate.name,
        "params": candidate.params,
        "versus": candidate.versus,
        "runs": runs,
    }


def rows_of(plan: Plan, job: FinalJob, result: dict[str, Any]) -> Iterator[dict[str, Any]]:
    config = job.trial.config
    on_selection = job.dataset.selection_is_final
    of_run = {
        "seed": config.train.seed,
        "split": "selection" if on_selection else "test",
        "synthesizer": None if config.views.mode == "none" else config.views.synthesizer,
    }
    for identity, images in job.sets.items():
        of_set = {"benchmark": "clean", "images": len(images.labels), "tuned_on": False}
        if isinstance(images, CorruptedImages):
            of_set |= {
                "benchmark": BENCHMARK_OF[images.corruption],
                "corruption": images.corruption,
                "severity": images.severity,
                "official": images.is_official,
                "tuned_on": plan.space.tunes_robustness and images.corruption in FOR_TUNING,
            }
        for depth, figures in result.get("sets", {}).get(identity, {}).items():
            for metric, value in figures.items():
                yield of_run | of_set | {"depth": depth, "metric": metric, "value": value}
    for transfer in job.transfers if result else ():
        state, data = transfer.state, transfer.spec.data
        of_task = {"benchmark": transfer.spec.task, "data": data["title"], "split": "test"}
        of_task |= {"images": data["test"], "depth": state.get("depth"), "tuned_on": False}
        for metric, value in state.get("figures", {}).items():
            yield of_run | of_task | {"metric": metric, "value": value}


def intervals_of(scores: FinalScores, candidates: list[Candidate]) -> Iterator[dict[str, Any]]:
    for candidate in candidates:
        for figure in scores.figures:
            if (own := scores.of(candidate.name, figure)) is None:
                continue
            row = {
                "trial": candidate.name,
                **asdict(figure),
                "depth": scores.depth(candidate.name, figure),
            }
            row |= {
                "complete": scores.is_complete(figure),
                "seeds": len(scores.values(candidate.name, figure)),
            }
            row |= asdict(own)
            if candidate.versus and (gain := scores.gain(candidate.name, candidate.versus, figure)):
                row |= {"versus": candidate.versus, "gain": gain.mean}
                row |= {"gain_low": gain.low, "gain_high": gain.high}
            yield row
