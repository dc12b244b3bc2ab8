"""A run from top to bottom: load the space, plan, fill the caches, search, evaluate and report."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from ssl_lib.errors import error_context
from sweep.final.candidates import Candidate, choose_candidates
from sweep.final.evaluation import FinalEvaluation
from sweep.final.jobs import FinalJobs
from sweep.final.retraining import retrain, retrainings_of_trials
from sweep.pipeline.budget import Spending, StepTimingJob, plan_budget
from sweep.pipeline.dry_run import dry_run
from sweep.pipeline.executors import Executor, start_ray
from sweep.planning import briefing
from sweep.planning.budget import BudgetPlan
from sweep.planning.checks import check_plan
from sweep.planning.claim import claim_folder
from sweep.planning.cost import Cost
from sweep.planning.plan import Plan, make_plan
from sweep.planning.request import Request, Scope
from sweep.records.folder import STEP_TIME
from sweep.records.progress import progress
from sweep.records.trials import Record
from sweep.report.pictures import write_final_pictures
from sweep.report.reporter import Reporter
from sweep.search.promotion import DeadlineOf
from sweep.search.search import Search
from sweep.terminal import say

Summary = dict[str, Any]  # the contents of summary.json; a dry run returns an empty one
StartExecutor = Callable[[Plan, str | None, Scope], AbstractContextManager[Executor]]


def execute_sweep(request: Request, start: StartExecutor = start_ray) -> Summary:
    started, space = time.monotonic(), request.load_space()
    with error_context(request.origin):
        space.check_searchable()

    plan = make_plan(request, space)
    briefing.print_search(plan.space)
    if plan.space.finalists and (plan.awaits_download or plan.finalists):
        briefing.print_finals(plan.space)
    if request.dry_run:
        dry_run(plan, request.address, "run")
        return {}
    cost = check_plan(plan, "run")
    if plan.space.run_cap:  # or else the size of the search is not known
        briefing.print_if_finals_dominate(cost)

    with claim_folder(plan) as sweep_id, start(plan, request.address, "run") as executor:
        progress.update({"trials": plan.space.run_cap, "final_runs": cost.trained_again})
        if not plan.space.device_hours:
            executor.fill_caches(plan.search_needs("run"))
            return search_and_evaluate(plan, sweep_id, executor)
        spending = Spending(plan, measure_budget(plan, cost, executor), started)
        progress["ends_at"] = time.time() + spending.budget.total - spending.seconds
        with spending.counting():
            fill_all_caches(plan, executor)
            return search_and_evaluate(plan, sweep_id, executor, spending.deadline)


def measure_budget(plan: Plan, cost: Cost, executor: Executor) -> BudgetPlan:
    for outcome in executor.evaluate({"a step": StepTimingJob.of(plan)}):
        if outcome and outcome[1]:
            raise ChildProcessError(f"A step could not be timed for the budget: {outcome[1]}")
    rate = plan.out.read_json(STEP_TIME)["seconds_per_flop"]
    return plan_budget(plan, cost, executor.slots(plan.space), rate)


def fill_all_caches(plan: Plan, executor: Executor) -> None:
    """The final evaluation's too, whose cost is then spent and need not be guessed."""
    executor.fill_caches(plan.search_needs("run"))
    if plan.finalists:
        executor.fill_caches(plan.data.final_needs(plan.final_configs))
        executor.compute(FinalJobs(plan, []).feature_needs())


def search_and_evaluate(
    plan: Plan, sweep_id: str, executor: Executor, deadline: DeadlineOf | None = None
) -> Summary:
    search = Search(plan.space, plan.metric, plan.out, plan.weights.pinned, deadline)
    with Reporter(plan, sweep_id, search.records, executor.counts) as reporter:
        records = run_search(search, executor, reporter)
        evaluate_candidates(choose_candidates(plan, records), executor, reporter)
    return reporter.summary


def run_search(search: Search, executor: Executor, reporter: Reporter) -> list[Record]:
    if search.records:
        say("Resuming", f"{search.out}, which has {len(search.records)} of its trials")
    progress["phase"] = "searching"
    if hours := search.space.strategy.max_hours:
        began = time.time() - progress.get("searched_before", 0)
        progress.update({"search_began": began, "last_start_at": began + 3600 * hours})
        if "searched_before" in progress:
            search.carry_on_from(began)
    search.callbacks.append(reporter.on_trial)
    try:
        with reporter.table.live():
            executor.run_trials(search)
    finally:
        search.interrupt()  # marks any trial that has been left unfinished
    search.check()
    reporter.after_search(ran_out=True)
    return search.records


def evaluate_candidates(
    candidates: list[Candidate], executor: Executor, reporter: Reporter, only: str | None = None
) -> None:
    """`only` names the one trial to evaluate, with its baseline."""
    if not candidates:
        return retrain(retrainings_of_trials(reporter.plan, reporter.records), executor.evaluate)
    fresh = {run.folder for candidate in candidates for run in candidate.runs if run.is_fresh}
    progress.update({"phase": "evaluating", "final_runs": len(fresh)})
    reporter.final = final = FinalEvaluation(reporter.plan, candidates, reporter.tracker, only)
    final.evaluate(executor.fill_caches, executor.compute, executor.evaluate)
    write_final_pictures(reporter.plan.out, final.jobs)
