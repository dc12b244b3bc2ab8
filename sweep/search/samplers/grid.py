"""Grid search: every distinct trial, in the order in which the values are listed."""

from collections.abc import Iterator

from sweep.search.samplers.base import SearchState
from sweep.space.space import Params


def sample_grid(state: SearchState) -> Iterator[Params]:
    grid = state.space.grid or {}
    return (params for name, params in grid.items() if name not in state.tried)
