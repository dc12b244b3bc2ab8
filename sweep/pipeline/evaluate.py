"""`evaluate`: the last steps of a run, for a sweep whose search has been done."""

from dataclasses import replace

from ssl_lib.config.keys import flatten
from ssl_lib.errors import InputError
from ssl_lib.io.storage import Folder
from sweep.final.candidates import choose_candidates
from sweep.pipeline.dry_run import dry_run
from sweep.pipeline.execute import Summary, evaluate_candidates
from sweep.pipeline.executors import start_ray
from sweep.planning import briefing
from sweep.planning.checks import check_plan
from sweep.planning.claim import claim_folder
from sweep.planning.plan import Plan, make_plan
from sweep.planning.request import Request
from sweep.records.folder import SPACE, SUMMARY, opened_space, search_has_ended, space_folder
from sweep.records.ranking import finished_trial
from sweep.records.trials import UNFINISHED, Record, load_records
from sweep.report.reporter import Reporter
from sweep.search.search import Search
from sweep.space.loading import RECORDED
from sweep.terminal import note


def evaluate_sweep(request: Request, trial: str | None) -> Summary:
    """Gives the finalists, or one trial, the final evaluation.

    `request.space` is the sweep's folder.
    """
    out = Folder.for_reading(request.origin, "OUT")
    stored, settings = opened_space(out), dict(request.settings)
    has_finalists = stored["config"]["eval"].get("finalists") != 0
    if not (trial or has_finalists or "eval.finalists" in flatten(settings)):
        settings["eval.finalists"] = 1
    cache = request.cache or stored[RECORDED].get("cache")
    request = replace(
        request,
        space=space_folder(out).path_of(SPACE),
        out=out.path,
        cache=cache,
        settings=settings,
    )
    plan, records = make_plan(request, request.load_space()), load_records(out)
    trial = check_finished(plan, records, trial)
    briefing.print_finals(plan.space, trial)
    if request.dry_run:
        dry_run(plan, request.address, "evaluate")
        return {}
    check_plan(plan, "evaluate")
    with claim_folder(plan) as sweep_id, start_ray(plan, request.address, "evaluate") as executor:
        executor.fill_caches(plan.search_needs("evaluate"))
        records = load_records(out)  # again, now that no other command can change them
        with Reporter(plan, sweep_id, records, executor.counts) as reporter:
            reporter.after_search(ran_out=has_run_out(plan))
            candidates = choose_candidates(plan, records, asked=[trial] if trial else [])
            evaluate_candidates(candidates, executor, reporter, only=trial)
    return reporter.summary


def has_run_out(plan: Plan) -> bool:
    """`summary.json` says whether the search has. If that is lost, a full `run_cap` shows it."""
    if plan.out.has(SUMMARY):
        return search_has_ended(plan.out)
    return Search(plan.space, plan.metric, plan.out).trials_left == 0


def check_finished(plan: Plan, records: list[Record], trial: str | None) -> str | None:
    """Refuses a sweep that has nothing to evaluate, and returns the id that `--trial` means."""
    if not plan.data.has_labels:
        raise InputError(f"The final evaluation needs labels, and {plan.out}'s data has none.")
    record = finished_trial(plan.out, records, plan.metric, trial)
    if trial is not None:
        return record.trial
    if not plan.finalists:
        raise InputError("eval.finalists is 0, so there is nothing to evaluate.")
    if any(record.status in UNFINISHED for record in records):
        note("The search has not finished, so its best trials may still change.")
    return None
