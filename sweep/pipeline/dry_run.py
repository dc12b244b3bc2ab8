"""`--dry-run`: checks a plan and prints its cost, without starting anything."""

from sweep.cluster.briefing import print_resources
from sweep.planning import briefing
from sweep.planning.checks import check_plan
from sweep.planning.data_briefing import print_data
from sweep.planning.data_summary import summarize_data
from sweep.planning.plan import Plan
from sweep.planning.request import Scope
from sweep.terminal import say


def dry_run(plan: Plan, address: str | None, scope: Scope) -> None:
    if plan.awaits_download:
        say("Data", "imagenette would be downloaded first; it is checked and costed after that")
        return
    total = check_plan(plan, scope)
    print_data(summarize_data(plan.data.catalog))
    briefing.print_cost(plan, total)
    if scope != "cache":
        print_resources(plan.space, address)
