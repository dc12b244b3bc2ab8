"""Who gets the final evaluation: the finalists and their baselines, each on its seeds."""

from collections.abc import Collection
from dataclasses import dataclass

from ssl_lib.caches.catalog import LOCATIONS
from ssl_lib.config.resolve import effective_settings
from ssl_lib.config.settings import Config
from ssl_lib.io.digests import digest
from ssl_lib.io.storage import Folder
from sweep.final.names import BASELINE
from sweep.planning.plan import Plan
from sweep.records.folder import FINALISTS
from sweep.records.ranking import ranked, ranked_groups
from sweep.records.trials import Record
from sweep.space.space import Params, identity, is_frozen, non_default_settings, shapes_encoder


@dataclass(frozen=True)
class Run:
    """One encoder."""

    config: Config
    folder: str  # within the sweep's
    is_fresh: bool  # trained for the final evaluation, and not by the search


@dataclass(frozen=True)
class Candidate:
    name: str  # a trial's id, or `baseline`, numbered if there are several
    params: Params  # as they are shown
    settings: Params  # those that give its config
    runs: list[Run]
    versus: str | None = None  # a finalist's baseline
    tuned_as: str | None = None  # the trial whose settings a tuned baseline has

    @property
    def is_baseline(self) -> bool:
        return self.name.startswith(BASELINE)


def choose_candidates(
    plan: Plan, records: list[Record], asked: Collection[str] = ()
) -> list[Candidate]:
    """The best of each group, any trial that is or was `asked` for, and then their baselines."""
    space = plan.space
    groups = ranked_groups(records, plan.metric, space.compared)
    chosen = {each.trial for group in groups for n, each in enumerate(group) if n < plan.finalists}
    chosen |= {*asked, *asked_trials(plan.out)}
    finalists = [each for each in ranked(records, plan.metric) if each.trial in chosen]

    names = {
        identity(space.config(params)): BASELINE + f"-{number}" * (len(space.baselines) > 1)
        for number, params in enumerate(space.baselines, start=1)
    }
    candidates = []
    baselines: dict[str, Params] = {}
    for record in finalists:
        versus = None
        if params := space.baseline_for(record.params):
            versus = names[identity(space.config(params))]
            baselines.setdefault(versus, params)
        runs = runs_of(plan, record.params, [record])
        candidates.append(Candidate(record.trial, record.shown_params, record.params, runs, versus))
    completed = [record for record in records if record.status == "completed"]
    for name, params in baselines.items():
        if space.is_searched(params) and (best := best_with(params, ranked(records, plan.metric))):
            runs = runs_of(plan, best.params, [best])
            candidates.append(
                Candidate(name, best.shown_params, best.params, runs, None, best.trial)
            )
            continue
        settings = effective_settings(space.config(params))
        swept = {key: settings[key] for key in space.parameters if key in settings}
        runs = runs_of(plan, params, completed)
        candidates.append(Candidate(name, space.baseline | swept, params, runs))
    return candidates


def best_with(params: Params, ranking: list[Record]) -> Record | None:
    return next((record for record in ranking if params.items() <= record.params.items()), None)


def runs_of(plan: Plan, params: Params, trained: list[Record]) -> list[Run]:
    """A run on each fresh seed. If there are none, one of the `trained` trials will do.

    So it will for pretrained weights that are not trained, which are the same on every seed.
    """
    space = plan.space
    wanted = identity(config := space.config(params))
    if space.fresh_seeds and not is_frozen(config):
        return [fresh_run(plan, params | {"train.seed": seed}) for seed in space.fresh_seeds]
    for record in trained:
        if identity(space.config(record.params)) == wanted:
            return [Run(config, f"trials/{record.trial}", is_fresh=False)]
    return [fresh_run(plan, params)]


def fresh_run(plan: Plan, params: Params) -> Run:
    """Its folder is named by its settings and data, so it is retrained only if those change."""
    config = plan.space.config(params)
    weights = plan.weights[config.model.init] if config.model.init else None
    config = plan.weights.pinned(config)
    settings = {
        k: v
        for k, v in non_default_settings(config, plan.space.defaults.declared).items()
        if k not in (*LOCATIONS, "train.seed") and shapes_encoder(k, config)
    }
    name = digest(settings, plan.data.catalog_for(config).fingerprint, weights and weights.digest)
    return Run(config, f"confirm/{name[:8]}-seed{config.train.seed}", is_fresh=True)


def asked_trials(out: Folder) -> list[str]:
    """Those that `evaluate --trial` has named. They stay among the finalists."""
    return out.read_json(FINALISTS)["asked"] if out.has(FINALISTS) else []
