"""Chooses the next trial's parameters, and never the same configuration twice."""

from collections import defaultdict
from functools import partial
from itertools import chain, zip_longest

from ssl_lib.config.resolve import all_settings
from ssl_lib.errors import InputError
from ssl_lib.evaluate.metrics.base import Metric
from sweep.records.priors import Priors
from sweep.records.trials import Record
from sweep.registry import SAMPLERS
from sweep.search.samplers.base import Sampler, SearchState
from sweep.search.samplers.first_release import sample_as_released
from sweep.search.samplers.tpe import tpe_sampler
from sweep.space.parameters import as_label
from sweep.space.space import Params, Space, identity

TRIALS_PER_GROUP = 40  # that a sampler plans for, if the search has no `run_cap`
STARTS_OF_A_SWEEP = 3  # of each earlier sweep's best trials, those that are tried again
LEADING = ("ssl.method", "model.init")


class Proposer:
    """Gives each compared group an equal share of the trials, and a search of its own.

    What it proposes depends on the records alone, but see `sampler_for`.
    """

    def __init__(
        self, space: Space, metric: Metric, resumed_at: int = 0, priors: Priors = ()
    ) -> None:
        """`resumed_at` is the number of trials that earlier commands have started."""
        self.space, self.metrics, self.priors = space, [metric, *space.other_metrics], priors
        self._open = {self._label(group): (group, space.within(group)) for group in space.groups}
        self._expected = space.run_cap // len(self._open) if space.run_cap else TRIALS_PER_GROUP
        self._identities: dict[str, str] = {}  # by trial
        self._samplers = {label: sampler_for(space, resumed_at) for label in self._open}

    def propose(self, records: list[Record]) -> Params | None:
        """For the group that has had the fewest trials, or None if all are exhausted."""
        by_group = defaultdict(list)
        for record in records:
            by_group[self._label(record.params)].append(record)
            if record.trial not in self._identities:
                self._identities[record.trial] = identity(self.space.config(record.params))
        tried = set(self._identities.values())
        for label in sorted(self._open, key=lambda label: len(by_group[label])):
            group, space = self._open[label]
            own, starts = by_group[label], self._starts(group, space)
            state = SearchState(space, self.metrics, own, tried, self._expected, starts)
            for params in self._samplers[label](state):
                if identity(space.config(params)) not in tried:
                    return {name: (group | params)[name] for name in self.space.parameters}
            del self._open[label]
        return None

    def _starts(self, group: Params, space: Space) -> list[Params]:
        """The recipe's values, and then the best of each earlier sweep in turn."""

        def is_of_group(settings: Params) -> bool:
            return all(as_label(settings.get(k, v)) == as_label(v) for k, v in group.items())

        recipe = recipe_values(space)
        rankings = ([*filter(is_of_group, each)][:STARTS_OF_A_SWEEP] for each in self.priors)
        best = [*filter(None, chain(*zip_longest(*rankings)))][: max(1, self._expected // 3)]
        return [space.nearest(recipe | settings) for settings in ({}, *best)]

    def _label(self, params: Params) -> tuple[object, ...]:
        return tuple(as_label(params[name]) for name in self.space.compared)


def recipe_values(space: Space) -> Params:
    """What the swept keys would be if they were not swept."""
    middle = space.nearest({})
    # The other defaults follow from these, whose own may not even suit the fixed settings.
    leading = {name: middle[name] for name in LEADING if name in middle}
    try:
        return all_settings(space.config(leading))
    except InputError:  # a fixed setting needs a swept one, as 3D views' weights need their mode
        return middle


def sampler_for(space: Space, resumed_at: int) -> Sampler:
    """Version 0.1.0 seeded TPE once for each command, and its sweeps carry on in that way."""
    if space.is_first_release and space.strategy.method == "bayes":
        return partial(sample_as_released, sampler=tpe_sampler(space.strategy.seed + resumed_at))
    return SAMPLERS[space.strategy.method]
