"""What each command does, in order. Ray, Optuna, W&B and torch are imported only when needed."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ssl_lib.caches.needs import SeenItems, require
from ssl_lib.config.keys import flatten
from ssl_lib.device.heap import keep_freed_memory
from ssl_lib.errors import InputError
from ssl_lib.io.storage import Folder
from sweep.caches.filling import CacheFiller
from sweep.cluster.connect import Cluster, connect
from sweep.cluster.gpu_nodes import check_own_gpu
from sweep.cluster.resources import choose_slots
from sweep.final.tasks import in_this_process, on_ray
from sweep.planning import briefing
from sweep.planning.checks import check, dry_run
from sweep.planning.plan import PathLike, Plan, Request, Scope
from sweep.records.folder import SPACE, claim_folder, opened_space, with_stored_defaults
from sweep.records.trials import UNFINISHED, Record, finished_trial, load_records
from sweep.report.results import describe_data, search_has_ended, write_splits, write_summary
from sweep.search.worker import run_trial
from sweep.space.loading import RECORDED, error_context
from sweep.space.space import stable_name
from sweep.terminal import note, say

if TYPE_CHECKING:
    from sweep.search.search import Search

Summary = dict[str, Any]  # empty after a dry run, which writes nothing


def run_sweep(
    space: PathLike,
    *,
    data: PathLike | None = None,
    out: PathLike | None = None,
    cache: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    demo: bool = False,
    address: str | None = None,
) -> Summary:
    """Does what `ssl-sweep run` does, and returns the contents of `summary.json`.

    `settings` takes what `--set` does. Call it from the main thread. Bad input raises
    `ssl_lib.InputError`.
    """
    return run(Request(space, data, out, cache, settings or {}, demo, address))


def run(request: Request) -> Summary:
    space = request.load_space()
    with error_context(request.space):
        space.check_searchable()
    plan = with_stored_defaults(Plan(request, space))
    briefing.print_search(space)
    if request.dry_run:
        dry_run(plan, request.address, "run")
        return {}
    briefing.print_if_finals_dominate(check(plan, "run"))
    with claim_folder(plan) as sweep_id, ray_with_caches(plan, request, "run") as (cluster, fill):
        from sweep.pipeline.executors import Workshop, conduct
        from sweep.search.ray_tune import run_trials

        def train_all(search: "Search") -> None:
            if search.trials_left != 0:
                run_trials(search, fill.datasets(), cluster.nodes)

        evaluator = partial(on_ray, plan, cluster.nodes)
        return conduct(plan, sweep_id, Workshop(fill.counts, fill, evaluator, train_all))


def cache(request: Request) -> Summary:
    plan = with_stored_defaults(Plan(request, request.load_space()))
    if request.dry_run:
        dry_run(plan, request.address, "cache")
        return {}
    check(plan, "cache")
    with claim_folder(plan), ray_with_caches(plan, request, "cache") as (_, fill):
        from sweep.pipeline.executors import search_status

        if plan.has_finals("cache"):
            fill(plan.final_needs(plan.final_configs))
        records, data = load_records(plan.out), describe_data(plan.catalog)
        briefing.print_data(data)
        write_splits(plan)
        say("Files", plan.out.path_of("summary.json"))
        status = search_status(plan, records) if records else "complete"
        return write_summary(plan, records, status, data, fill.counts, search_has_ended(plan.out))


def train(request: Request) -> Summary:
    """A sweep of one trial, in this process. It is evaluated further only if `--set` says so."""
    given = flatten(request.settings)
    alone: dict[str, Any] = {
        name: 0 for name in ("eval.finalists", "eval.seeds") if name not in given
    }
    if not any(name.startswith("baseline") for name in given):
        alone["baseline"] = None
    request = replace(request, settings={**request.settings, **alone})
    space = request.load_space().single_trial()
    # Its own folder by default, so that it collides neither with the sweep nor with other trials.
    config = space.config({})
    name = f"{space.strategy.name}-train-{stable_name(config)}"
    plan = with_stored_defaults(Plan(request, space, name))
    say("Method", config.ssl.method)
    if request.dry_run:
        note("`train` computes no caches; `ssl-sweep cache` does any that are listed below.")
        dry_run(plan, "local", "run")
        return {}
    check_own_gpu(space.strategy.resources.wants_gpus)
    plan.catalog.cached_dataset()  # first, as the rest may depend on which images are readable
    check(plan, "run")
    read = require(SeenItems().new(plan.search_needs("run")))
    if plan.has_finals("run"):
        require(plan.final_needs(plan.final_configs))

    def train_one(search: "Search") -> None:
        from ssl_lib.device.precision import default_device

        if record := search.start_next():
            job, dataset = search.job(record), plan.dataset(plan.catalog)
            if default_device().type == "cpu":
                keep_freed_memory()
            for update in run_trial(job, dataset, default_device().type):
                search.report(record, update)

    with claim_folder(plan) as sweep_id:
        from sweep.pipeline.executors import Workshop, conduct

        counts = {stage: {"computed": 0, "reused": images} for stage, images in read.items()}
        return conduct(plan, sweep_id, Workshop(counts, require, in_this_process, train_one))


def evaluate(request: Request, trial: str | None) -> Summary:
    """`request.space` is the sweep's folder."""
    out = Folder.for_reading(request.space, "OUT")
    stored, settings = opened_space(out), dict(request.settings)
    has_finalists = stored["config"]["eval"].get("finalists") != 0
    if not (trial or has_finalists or "eval.finalists" in flatten(settings)):
        settings["eval.finalists"] = 1
    cache = request.cache or stored[RECORDED].get("cache")
    request = replace(
        request, space=out.path_of(SPACE), out=out.path, cache=cache, settings=settings
    )
    plan, records = Plan(request, request.load_space()), load_records(out)
    trial = check_finished(plan, records, trial)
    briefing.print_finals(plan.space, trial)
    if request.dry_run:
        dry_run(plan, request.address, "evaluate")
        return {}
    check(plan, "evaluate")
    with (
        claim_folder(plan) as sweep_id,
        ray_with_caches(plan, request, "evaluate") as (cluster, fill),
    ):
        from sweep.pipeline.executors import Workshop, conduct

        evaluator = partial(on_ray, plan, cluster.nodes)
        return conduct(plan, sweep_id, Workshop(fill.counts, fill, evaluator), only=trial)


def check_finished(plan: Plan, records: list[Record], trial: str | None) -> str | None:
    """Returns the id that `--trial` means."""
    if not plan.has_labels:
        raise InputError(f"The final evaluation needs labels, and {plan.out}'s data has none.")
    record = finished_trial(plan.out, records, plan.metric, trial)
    if trial is not None:
        return record.trial
    if not plan.finalists:
        raise InputError("eval.finalists is 0, so there is nothing to evaluate.")
    if any(record.status in UNFINISHED for record in records):
        note("The search has not finished, so its best trials may still change.")
    return None


def report(path: PathLike) -> None:
    from sweep.report.page import PAGE, Report

    out = Folder.for_writing(path, "OUT")
    Report(out).write()
    say("Report", out.path_of(PAGE))


def preview(request: Request) -> None:
    from ssl_lib.train.preview import preview_png

    plan = Plan(request, request.load_space().single_trial())
    if request.dry_run:
        briefing.print_data(describe_data(plan.catalog))
        return
    plan.out.write("preview.png", preview_png(plan.catalog, plan.catalog.config))
    for text in plan.catalog.notes:
        note(text)
    say("Preview", plan.out.path_of("preview.png"))


@contextmanager
def ray_with_caches(
    plan: Plan, request: Request, scope: Scope
) -> Iterator[tuple[Cluster, CacheFiller]]:
    with connect(request.address, plan.space.strategy.resources.wants_gpus) as cluster:
        from sweep.cluster.visibility import check_visible

        briefing.print_cluster(cluster)
        if scope != "cache":  # so that trials which cannot be placed are refused before caching
            choose_slots(plan.space.strategy.resources, cluster.nodes, plan.space.run_cap)
        check_visible(plan, cluster)
        fill = CacheFiller(plan, cluster.nodes)
        fill(plan.search_needs(scope))
        yield cluster, fill
