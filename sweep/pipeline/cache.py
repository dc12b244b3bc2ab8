"""`cache`: the first steps of a run, for every split."""

from sweep.pipeline.dry_run import dry_run
from sweep.pipeline.evaluate import has_run_out
from sweep.pipeline.execute import Summary
from sweep.pipeline.executors import start_ray
from sweep.planning.checks import check_plan
from sweep.planning.claim import claim_folder
from sweep.planning.data_briefing import print_data
from sweep.planning.data_summary import summarize_data
from sweep.planning.plan import make_plan
from sweep.planning.request import Request
from sweep.records.trials import load_records
from sweep.report.summary import search_status, write_splits, write_summary
from sweep.terminal import say


def build_caches(request: Request) -> Summary:
    plan = make_plan(request, request.load_space())
    if request.dry_run:
        dry_run(plan, request.address, "cache")
        return {}
    check_plan(plan, "cache")
    with claim_folder(plan), start_ray(plan, request.address, "cache") as executor:
        executor.fill_caches(plan.search_needs("cache"))
        if plan.has_finals("cache"):
            executor.fill_caches(plan.data.final_needs(plan.final_configs))
        records, data = load_records(plan.out), summarize_data(plan.data.catalog)
        print_data(data)
        write_splits(plan.out, plan.data.catalog.split()[0])
        say("Files", plan.out.path_of("summary.json"))
        status = search_status(records, plan.metric) if records else "complete"
        ended = has_run_out(plan) if records else False
        return write_summary(plan, records, status, data, executor.counts, ended)
