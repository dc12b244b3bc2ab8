"""`compare`: a final evaluation of references alone, in this process."""

from collections.abc import Sequence

from ssl_lib.config.keys import flatten
from ssl_lib.device.heap import keep_freed_memory
from ssl_lib.errors import InputError
from sweep.final.evaluation import FinalEvaluation
from sweep.pipeline.execute import Summary
from sweep.pipeline.executors import LocalExecutor
from sweep.planning.checks import check_plan
from sweep.planning.claim import claim_folder
from sweep.planning.data_briefing import print_data
from sweep.planning.data_summary import summarize_data
from sweep.planning.plan import make_plan
from sweep.planning.request import Request
from sweep.report.conclusion import print_conclusion
from sweep.report.page import Report
from sweep.report.pictures import write_final_pictures
from sweep.report.results import ResultTables
from sweep.report.summary import write_splits, write_summary
from sweep.space.loading import space_from


def compare_encoders(encoders: Sequence[str], request: Request) -> Summary:
    from ssl_lib.device.precision import default_device

    for name in flatten(request.settings).keys() & {"references", "eval.finalists", "eval.seeds"}:
        raise InputError(f"--set: {name} has no effect on compare, which scores each ENCODER once.")
    document = {"name": "compare", "references": list(encoders)}
    plan = make_plan(request, space_from(document, "ENCODER", request.overrides))
    if plan.out.has("trials"):
        raise InputError(
            f"--out: {plan.out} holds a sweep. Choose another folder, or add references to that "
            "sweep with `ssl-sweep evaluate OUT --set references=[…]`."
        )
    check_plan(plan, "compare")
    keep_freed_memory(default_device().type)

    executor, status = LocalExecutor(plan.data), "interrupted"
    with claim_folder(plan):
        executor.compute(plan.search_needs("compare"))
        print_data(data := summarize_data(plan.data.catalog))
        write_splits(plan.out, plan.data.catalog.split()[0])
        ResultTables(plan).write([])
        try:
            final = FinalEvaluation(plan, [], callback=lambda record: None)
            final.evaluate(executor.compute, executor.compute, executor.evaluate)
            write_final_pictures(plan.out, final.jobs)
            status = "complete"
        finally:
            summary = write_summary(plan, [], status, data, executor.counts, ended=False)
        (report := Report(plan.out)).write()
    print_conclusion(report)
    return summary
