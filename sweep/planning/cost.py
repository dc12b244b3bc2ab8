"""What a sweep will cost, roughly, from counts of pixels and operations."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import mean

from ssl_lib.caches.catalog import Need
from sweep.planning.flops import (
    finetuning_flops,
    forward_flops,
    online_flops,
    step_flops,
    training_flops,
)
from sweep.planning.node_needs import NodeNeeds
from sweep.planning.plan import Plan
from sweep.planning.request import Scope

ASSUMED_FLOPS = {"GPU": 50e12, "core": 0.1e12}


@dataclass
class CacheWork:
    images: Counter[str] = field(default_factory=Counter)  # by stage
    bytes: float = 0  # of the shards
    flops: float = 0
    core_seconds: float = 0  # of work that no GPU does
    advice: tuple[str, ...] = ()  # on how to need less disk

    def __add__(self, other: "CacheWork") -> "CacheWork":
        return CacheWork(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )


@dataclass(frozen=True)
class Cost:
    caches: CacheWork
    on_a_node: NodeNeeds
    trials: int
    encoders: int  # in the final evaluation
    trained_again: int
    flops: dict[str, float]  # of each part of the work
    run_flops: float  # of one trial that is never pruned

    @property
    def final_flops(self) -> float:
        return sum(self.flops.values()) - self.flops["the caches"] - self.flops["the search"]


def cost_of(
    plan: Plan,
    scope: Scope,
    for_search: CacheWork,
    for_finals: CacheWork,
    for_references: CacheWork,
) -> Cost:
    """The cost of the whole plan, as if no trial or evaluation had been run yet."""
    space, (splits, _) = plan.space, plan.data.catalog.split()
    images, settings = len(splits.train), space.corner_configs[0].eval
    trials = (space.run_cap or 1) if scope == "run" else 0
    finalists = baselines = 0
    if scope in ("run", "evaluate") and plan.has_finals(scope):
        groups = len(space.groups)
        finalists = int(min(plan.finalists * groups, space.run_cap or groups)) or 1
        extra = [x for x in space.baselines if not (space.is_searched(x) or space.is_a_finalist(x))]
        baselines = min(len(extra), finalists)
    encoders = (finalists + baselines) * max(1, settings.seeds)
    tuned = encoders
    if encoders and space.corner_configs[0].transfer.references:
        tuned += len(plan.weights.references) + 1  # and the untrained network
    again = encoders if settings.seeds else baselines

    tested = len(splits.for_final_figures)
    sets = len(settings.corruption_names) * len(settings.severities)
    read = images + tested + sets * min(tested, settings.corrupted_images)
    probe_epochs = settings.probe_epochs if settings.probe == "sgd" else 0
    evaluating = mean(
        forward_flops(c) * (probe_epochs * images + (1 + c.depth.channel) * read)
        for c in space.corner_configs
    )
    whole = mean(
        c.train.epochs * images * (step_flops(c) + online_flops(c)) for c in space.corner_configs
    )
    flops = {
        "the caches": for_search.flops,
        "the search": trials * training_flops(space, images),
        "training again": again * whole,
        "corrupted images' depth": for_finals.flops,
        "evaluating": encoders * evaluating,
        "the references": for_references.flops,
        "fine-tuning": tuned
        and tuned
        * mean(
            sum(finetuning_flops(each.recipe, c.model.backbone) for each in plan.transfer_specs)
            for c in space.corner_configs
        ),
    }
    caches = for_search + for_finals + for_references
    return Cost(caches, NodeNeeds.of(plan, scope), trials, encoders, again, flops, whole)


def cache_work(needs: Iterable[Need]) -> CacheWork:
    """What is still to be computed."""
    work = CacheWork()
    for stage, items in needs:
        if missing := stage.missing(items):
            cost, advice = stage.cost(missing), tuple(filter(None, [stage.how_to_shrink]))
            counts = Counter({stage.name: len(missing)})
            work += CacheWork(counts, cost.stored_bytes, cost.flops, cost.core_seconds, advice)
    return work
