"""Chooses the next trial's parameters, and never the same configuration twice."""

from collections import defaultdict

from ssl_lib.evaluate.metrics.base import Metric
from sweep.records.trials import Record
from sweep.registry import SAMPLERS
from sweep.search.samplers.base import SearchState
from sweep.space.parameters import as_label
from sweep.space.space import Params, Space, identity

TRIALS_PER_GROUP = 40  # that a sampler plans for, if the search has no `run_cap`


class Proposer:
    """Gives each compared group an equal share of the trials, and a search of its own.

    What it proposes depends on the records alone. Its attributes only save repeating work.
    """

    def __init__(self, space: Space, metric: Metric) -> None:
        self.space, self.metrics = space, [metric, *space.other_metrics]
        self._open = {self._label(group): (group, space.within(group)) for group in space.groups}
        self._expected = space.run_cap // len(self._open) if space.run_cap else TRIALS_PER_GROUP
        self._identities: dict[str, str] = {}  # by trial

    def propose(self, records: list[Record]) -> Params | None:
        """For the group that has had the fewest trials, or None if all are exhausted."""
        by_group = defaultdict(list)
        for record in records:
            by_group[self._label(record.params)].append(record)
            if record.trial not in self._identities:
                self._identities[record.trial] = identity(self.space.config(record.params))
        tried, sampler = set(self._identities.values()), SAMPLERS[self.space.strategy.method]
        for label in sorted(self._open, key=lambda label: len(by_group[label])):
            group, space = self._open[label]
            state = SearchState(space, self.metrics, by_group[label], tried, self._expected)
            for params in sampler(state):
                if identity(space.config(params)) not in tried:
                    return {name: (group | params)[name] for name in self.space.parameters}
            del self._open[label]
        return None

    def _label(self, params: Params) -> tuple[object, ...]:
        return tuple(as_label(params[name]) for name in self.space.compared)
