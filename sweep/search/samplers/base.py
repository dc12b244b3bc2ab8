"""What a sampler is: a pure function from the records to suggestions, with its favourite first.

It keeps no state, so a resumed search goes on exactly as an undisturbed one would. The first
suggestion that has not been tried is taken, and the search ends when there is none.
"""

from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass

from ssl_lib.evaluate.metrics.base import Metric
from sweep.records.trials import Record
from sweep.space.space import Params, Space


@dataclass(frozen=True)
class SearchState:
    """One compared group's search, as its records have it."""

    space: Space  # with the group's values fixed
    metrics: list[Metric]  # the first prunes and ranks
    records: list[Record]  # of this group, finished or not, in the order in which they started
    tried: Set[str]  # the `identity` of every trial of the sweep
    expected_trials: int  # in this group, by the end
    starts: Sequence[Params] = ()  # the recipe's values, and the best of any earlier sweeps


Sampler = Callable[[SearchState], Iterator[Params]]
