"""Random search. When its draws keep repeating, it goes through whatever the grid has left."""

from collections.abc import Iterator

import numpy as np

from sweep.search.samplers.base import SearchState
from sweep.search.samplers.grid import sample_grid
from sweep.space.space import Params

DRAWS = 200


def sample_random(state: SearchState) -> Iterator[Params]:
    # Every group draws the same values, so that none is luckier than another.
    rng = np.random.default_rng((state.space.strategy.seed, len(state.records)))
    yield from (state.space.draw(rng) for _ in range(DRAWS))
    yield from sample_grid(state)
