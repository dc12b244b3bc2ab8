"""What is refused before any costly work, and what `--dry-run` prints."""

from ssl_lib.caches.catalog import downloads_folder
from ssl_lib.caches.needs import SeenItems
from ssl_lib.config.corruptions import FOR_TUNING
from ssl_lib.data.imagenette import is_downloaded
from sweep.planning import briefing, cost
from sweep.planning.plan import Plan, Scope
from sweep.records.folder import check_same_sweep
from sweep.report.results import describe_data
from sweep.report.wandb_tracker import asked_mode
from sweep.terminal import note, say


def dry_run(plan: Plan, address: str | None, scope: Scope) -> None:
    sources = {config.data.source for config in plan.space.data_variants.values()}
    if "imagenette" in sources and not is_downloaded(downloads_folder(plan.cache)):
        say("Data", "imagenette would be downloaded first; it is checked and costed after that")
        return
    total = check(plan, scope)
    briefing.print_data(describe_data(plan.catalog))
    briefing.print_cost(plan, total)
    if scope != "cache":
        briefing.print_resources(plan.space, address)


def check(plan: Plan, scope: Scope) -> cost.Cost:
    """Refuses what cannot work, and returns what the rest will cost."""
    if scope != "cache":
        asked_mode()
        plan.check_metric()
        plan.check_labels()
        plan.check_models()
    check_same_sweep(plan)
    finals = plan.final_configs if plan.has_finals(scope) else []
    generated = [*(finals[0].eval.generated if finals else ())]
    if generated := generated + [*FOR_TUNING] * plan.space.tunes_robustness:
        from ssl_lib.corruptions.corrupt import check_available

        check_available(generated)

    if finals and scope != "cache" and (sources := finals[0].transfer.sources):
        briefing.print_checking(sources.values())
        for spec in plan.transfer_specs:
            briefing.print_transfer(spec)

    listed, catalogs = SeenItems(), [plan.catalog_for(config) for config in finals]
    for_search = cost.cache_work(listed.new(plan.search_needs(scope)), plan.catalogs.values())
    others = {catalog for catalog in catalogs if catalog not in plan.catalogs.values()}
    for_finals = cost.cache_work(listed.new(plan.final_needs(finals)), others)
    total = cost.cost_of(plan, scope, for_search, for_finals)
    cost.check_disk(plan.cache, for_search + for_finals)

    corrupted = (part for catalog in catalogs for part in plan.corrupted(catalog))
    for text in dict.fromkeys(plan.notes + [text for part in corrupted for text in part.notes]):
        note(text)
    return total
