"""A sweep's search and final evaluation, while they are shown, tracked and written out."""

from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from ssl_lib.caches.catalog import Need
from ssl_lib.errors import DriverError, StorageError
from sweep.caches.filling import Counts
from sweep.final.evaluation import FinalEvaluation
from sweep.final.tasks import Evaluator
from sweep.planning import briefing
from sweep.planning.plan import Plan
from sweep.records.trials import UNFINISHED, Record, load_records, ranked
from sweep.report.page import Report
from sweep.report.pictures import write_corruptions, write_samples
from sweep.report.reporter import Outputs
from sweep.report.results import describe_data, search_has_ended, write_splits
from sweep.report.trial_table import TrialTable
from sweep.report.wandb_tracker import WandbTracker
from sweep.search.search import Search
from sweep.terminal import say


@dataclass(frozen=True)
class Workshop:
    """How the work gets done: on Ray, or in this process."""

    counts: Counts
    fill: Callable[[Iterable[Need]], object]
    evaluator: Evaluator
    train: Callable[[Search], None] | None = None  # without it, the search is left as it is


def conduct(
    plan: Plan, sweep_id: str, workshop: Workshop, only: str | None = None
) -> dict[str, Any]:
    """Returns the summary. `only` names the one trial to evaluate."""
    data = describe_data(plan.catalog)
    briefing.print_data(data)
    write_splits(plan)
    inits = {name: weights.name for name, weights in plan.initial_weights.items()}
    search = Search(plan.space, plan.metric, plan.out, inits)
    records = search.records if workshop.train else load_records(plan.out)
    if records and workshop.train:
        say("Resuming", f"{plan.out}, which has {len(records)} of its trials")
    board, outputs = TrialTable(plan, records), Outputs(plan, records, data, workshop.counts)
    tracker = WandbTracker(plan.space.strategy, plan.metric, plan.out, sweep_id)
    say("W&B", str(tracker))
    search.callbacks += [board, tracker, outputs]
    finals, trained = None, sum(record.epochs for record in records)

    status = "failed"
    try:
        if workshop.train:
            with board.live():
                workshop.train(search)
            if search.fault:
                raise search.fault
        ended = bool(workshop.train) or search_has_ended(plan.out)
        outputs.search_ended = ended and search_status(plan, records) != "interrupted"
        outputs.write("running")
        write_samples(plan, records)
        finals = FinalEvaluation(plan, records, tracker, only)
        finals.evaluate(workshop.fill, workshop.evaluator)
        write_corruptions(plan, finals.jobs.values())
        status = search_status(plan, records) if ended else "interrupted"
    except (KeyboardInterrupt, StorageError, DriverError):
        status = "interrupted"
        raise
    finally:
        with closing(tracker):
            if workshop.train:
                search.interrupt()
            summary = outputs.write(status)
            report = Report(plan.out)
            report.write()
            searched = len(records) > 1 and sum(record.epochs for record in records) > trained
            if (finals and finals.has_new_results) or (searched and status == "complete"):
                tracker.publish(report)
        board.conclude(data["selection"], report)
    return summary


def search_status(plan: Plan, records: list[Record]) -> str:
    if any(record.status in UNFINISHED for record in records):
        return "interrupted"
    return "complete" if ranked(records, plan.metric) else "failed"
