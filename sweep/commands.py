"""What each command does, in order. Ray, Optuna, W&B and torch are imported only when needed."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ssl_lib.caches.catalog import downloads_folder
from ssl_lib.config.keys import flatten
from ssl_lib.data.imagenette import is_downloaded
from sweep import briefing, estimate
from sweep.board import Board
from sweep.caches.filling import Counts, fill_caches
from sweep.cluster import Cluster, connect
from sweep.final.finals import Evaluator, Finals, in_this_process
from sweep.folder import check_same_sweep, claim
from sweep.plan import PathLike, Plan, Request
from sweep.records import UNFINISHED, Record, load_records, ranked
from sweep.resources import choose_slots
from sweep.search.attempt import attempt
from sweep.space.loading import blaming
from sweep.space.space import lasting_name
from sweep.tables import describe_data, write_splits, write_summary
from sweep.terminal import note, say
from sweep.tracking import Tracker, asked_mode

if TYPE_CHECKING:
    from sweep.search.search import Search

Summary = dict[str, Any]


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
    with blaming(request.space):
        space.check_searchable()
    plan = Plan(request, space)
    briefing.tell_search(space)
    if request.dry_run:
        return dry_run(plan, request.address, with_trials=True)
    check(plan, with_trials=True)
    with (
        claim(plan) as sweep_id,
        ray_with_caches(plan, request, with_trials=True) as (cluster, counts),
    ):
        from sweep.final.tasks import on_ray
        from sweep.search.tuning import run_trials

        def train_all(search: "Search") -> None:
            if search.trials_left != 0:
                slots = choose_slots(
                    plan.space.strategy.resources, cluster.nodes, search.trials_left
                )
                say("Running", str(slots))
                datasets = {name: each.cached_dataset() for name, each in plan.catalogs.items()}
                for dataset in datasets.values():  # here, so that a bad cache costs no trial
                    dataset.unpack()
                run_trials(search, datasets, slots)

        return conduct(plan, sweep_id, counts, train_all, partial(on_ray, plan, cluster.nodes))


def cache(request: Request) -> Summary:
    plan = Plan(request, request.load_space())
    if request.dry_run:
        return dry_run(plan, request.address, with_trials=False)
    check(plan, with_trials=False)
    with claim(plan), ray_with_caches(plan, request, with_trials=False) as (_, counts):
        records, data = load_records(plan.out), describe_data(plan.catalog)
        briefing.tell_data(data)
        write_splits(plan)
        say("Files", plan.out.path_of("summary.json"))
        return write_summary(
            plan, records, outcome(plan, records) if records else "complete", data, counts
        )


def train(request: Request) -> Summary:
    """A sweep of one trial, in this process, and a finalist only if `--set` says so."""
    if "eval.finalists" not in flatten(request.settings):
        request = replace(request, settings={**request.settings, "eval.finalists": 0})
    space = request.load_space().single_trial()
    # Its own folder by default, so that it collides neither with the sweep nor with other trials.
    config = space.config({})
    plan = Plan(request, space, f"{space.strategy.name}-train-{lasting_name(config)}")
    say("Method", config.ssl.method)
    if request.dry_run:
        note("`train` computes no caches; `ssl-sweep cache` does any that are listed below.")
        return dry_run(plan, "local", with_trials=True)
    dataset = plan.catalog.cached_dataset()
    check(plan, with_trials=True)
    if space.finalists:
        plan.catalog.cached_test()  # refuses incomplete caches before training

    def train_one(search: "Search") -> None:
        from ssl_lib.precision import default_device

        if record := search.start_next():
            for update in attempt(search.job(record), dataset, default_device().type):
                search.report(record, update)

    with claim(plan) as sweep_id:
        splits, _ = plan.catalog.split()
        read = [(plan.catalog.images, splits.images()), *plan.catalog.later_needs(splits, False)]
        counts = {stage.shards.stage: {"computed": 0, "reused": len(x)} for stage, x in read}
        return conduct(plan, sweep_id, counts, train_one, in_this_process)


def preview(request: Request) -> None:
    from ssl_lib.preview import preview_png

    plan = Plan(request, request.load_space().single_trial())
    if request.dry_run:
        briefing.tell_data(describe_data(plan.catalog))
        return
    plan.out.write("preview.png", preview_png(plan.catalog))
    for text in plan.catalog.notes:
        note(text)
    say("Preview", plan.out.path_of("preview.png"))


def dry_run(plan: Plan, address: str | None, with_trials: bool) -> Summary:
    """Checks and describes. The summary is empty, as nothing is written."""
    sources = {config.data.source for config in plan.space.data_variants.values()}
    if "imagenette" in sources and not is_downloaded(downloads_folder(plan.cache)):
        say("Data", "imagenette would be downloaded first; it is checked and costed after that")
        return {}
    work = check(plan, with_trials)
    check_same_sweep(plan)
    briefing.tell_data(describe_data(plan.catalog))
    briefing.tell_cost(plan, work, with_trials)
    if with_trials:
        briefing.tell_resources(plan.space, address)
    return {}


def check(plan: Plan, with_trials: bool) -> estimate.CacheWork:
    """Refuses what cannot work, and returns what the caches still need."""
    if with_trials:
        asked_mode()
        plan.check_metric()
        plan.check_labels()
        plan.check_models()
    work = estimate.cache_work(plan.catalogs.values(), needs_test(plan, with_trials))
    estimate.check_disk(plan.cache, work)
    for text in plan.notes:
        note(text)
    return work


def needs_test(plan: Plan, with_trials: bool) -> bool:
    return not with_trials or plan.space.finalists > 0


@contextmanager
def ray_with_caches(
    plan: Plan, request: Request, with_trials: bool
) -> Iterator[tuple[Cluster, Counts]]:
    with connect(request.address) as cluster:
        briefing.tell_cluster(cluster)
        if with_trials:  # so that trials which cannot be placed are refused before caching
            choose_slots(plan.space.strategy.resources, cluster.nodes, plan.space.run_cap)
        counts = fill_caches(plan.catalogs.values(), cluster.nodes, needs_test(plan, with_trials))
        briefing.tell_caches(plan, counts)
        yield cluster, counts


def conduct(
    plan: Plan,
    sweep_id: str,
    counts: Counts,
    work: Callable[["Search"], None],
    evaluator: Evaluator,
) -> Summary:
    """Has `work` run a search's trials, and `evaluator` judge its finalists, while they are shown,
    tracked and written out."""
    from sweep.outputs import Outputs
    from sweep.search.search import Search

    data = describe_data(plan.catalog)
    briefing.tell_data(data)
    write_splits(plan)
    inits = {name: weights.name for name, weights in plan.initial_weights.items()}
    search = Search(plan.space, plan.metric, plan.out, inits)
    finals = Finals(plan, search.records)
    if search.records:
        say("Resuming", f"{plan.out}, which has {len(search.records)} of its trials")
    board, outputs = Board(plan, search.records), Outputs(plan, search.records, data, counts)
    tracker = Tracker(plan.space.strategy, plan.metric, plan.out, sweep_id)
    say("W&B", str(tracker))
    search.watchers += [board, tracker, outputs]

    status = "failed"
    try:
        with board.live():
            work(search)
        finals.evaluate(evaluator)
        status = outcome(plan, search.records)
    except KeyboardInterrupt:
        status = "interrupted"
        raise
    finally:
        search.interrupt()
        summary = outputs.write(status)
        finals.write_table()
        tracker.close()
        board.conclude(data["selection"], finals.results())
    return summary


def outcome(plan: Plan, records: list[Record]) -> str:
    if any(record.status in UNFINISHED for record in records):
        return "interrupted"
    return "complete" if ranked(records, plan.metric) else "failed"
