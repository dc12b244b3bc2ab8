"""`--dry-run`: checks a plan and prints its cost, without starting anything."""

import atexit
import gc

from ssl_lib.errors import InputError
from sweep.cluster.briefing import print_resources
from sweep.cluster.resources import Slots
from sweep.pipeline.budget import StepTimingJob, plan_budget
from sweep.planning import briefing
from sweep.planning.checks import check_plan
from sweep.planning.data_briefing import print_data
from sweep.planning.data_summary import summarize_data
from sweep.planning.node_needs import NodeDisk
from sweep.planning.plan import Plan
from sweep.planning.request import Scope
from sweep.terminal import note, say


def dry_run(plan: Plan, address: str | None, scope: Scope) -> None:
    atexit.register(gc.freeze)  # or Python spends its last second collecting torch's objects
    if plan.awaits_download:
        say("Data", "imagenette would be downloaded first; it is checked and costed after that")
        return
    try:
        total = check_plan(plan, scope)
        print_data(summarize_data(plan.data.catalog))
    finally:
        plan.data.save_hashes()
    briefing.print_cost(plan, total)
    slots = print_resources(plan.space, address) if scope != "cache" else None
    if slots and plan.data.cache.is_remote:
        try:
            total.on_a_node.check(NodeDisk.here(plan.data.cache), "this machine")
        except InputError as error:  # the plan may be meant for another machine
            note(f"On this machine the sweep would be refused: {error}")
    if scope == "run" and plan.space.device_hours:
        if slots:
            plan_budget(plan, total, slots, time_a_step_here(plan, slots))
        else:
            say("Budget", "what it buys is measured when the sweep starts on its cluster")


def time_a_step_here(plan: Plan, slots: Slots) -> float:
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(max(1, int(slots.per_worker.cpus)))
    try:
        return StepTimingJob.of(plan).seconds_per_flop(slots.device)
    finally:
        torch.set_num_threads(threads)
