"""`train`: a sweep of one trial, in this process, from caches that exist."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from ssl_lib.caches.needs import require
from ssl_lib.config.keys import flatten
from ssl_lib.device.heap import keep_freed_memory
from ssl_lib.errors import InputError
from sweep.cluster.gpu_nodes import check_own_gpu
from sweep.pipeline.dry_run import dry_run
from sweep.pipeline.execute import Summary, search_and_evaluate
from sweep.pipeline.executors import LocalExecutor
from sweep.planning.checks import check_plan
from sweep.planning.claim import claim_folder
from sweep.planning.plan import Plan, make_plan
from sweep.planning.request import Request
from sweep.records.earlier_spaces import with_earlier_recipe
from sweep.space.space import Space, stable_name
from sweep.terminal import note, say


def train_one(request: Request) -> Summary:
    from ssl_lib.device.precision import default_device

    request = without_final_evaluation(request)
    plan = plan_of_one(request, request.load_space().single_trial())
    say("Method", plan.space.config({}).ssl.method)
    if request.dry_run:
        note("`train` computes no caches; `ssl-sweep cache` does any that are listed below.")
        dry_run(plan, "local", "run")
        return {}
    check_own_gpu(plan.space.strategy.resources.wants_gpus)
    plan.data.catalog.cached_dataset()  # first, as the rest depends on which images are readable
    check_plan(plan, "run")

    executor = LocalExecutor(plan.data)
    executor.fill_caches(plan.search_needs("run"))
    if plan.has_finals("run"):
        require(plan.data.final_needs(plan.final_configs))
    keep_freed_memory(default_device().type)
    with claim_folder(plan) as sweep_id:
        return search_and_evaluate(plan, sweep_id, executor)


def plan_of_one(request: Request, space: Space) -> Plan:
    """By default in a folder of its own, which collides with neither the sweep nor other trials."""

    def plan_named_by(space_of_name: Space) -> Plan:
        name = stable_name(space_of_name.config({}), space.defaults.declared)
        return make_plan(request, space, f"{space.strategy.name}-train-{name}")

    # The same command had another folder before the studies' spaces had their own recipes, and
    # another again before pretrained weights had defaults of their own.
    earlier = with_earlier_recipe(space)
    if earlier and not (begun := plan_named_by(earlier)).space.published:
        return begun
    older = replace((earlier or space).defaults, pretrained={}, without_bn={})
    with suppress(InputError):  # such as a backbone that only follows from the weights
        begun = plan_named_by(replace(space, stored_defaults=older))
        if not begun.space.defaults.pretrained:
            return begun
    return plan_named_by(space)


def without_final_evaluation(request: Request) -> Request:
    """Turns off the finalists, the fresh seeds and the baseline, unless `--set` names them."""
    given = flatten(request.settings)
    off: dict[str, Any] = {k: 0 for k in ("eval.finalists", "eval.seeds") if k not in given}
    if not any(name.startswith("baseline") for name in given):
        off["baseline"] = None
    return replace(request, settings={**request.settings, **off})
