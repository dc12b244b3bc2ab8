"""The weights that a sweep's trials start from, each found and hashed once."""

from typing import TYPE_CHECKING

from sweep.space.space import Space

if TYPE_CHECKING:
    from ssl_lib.models.initial_weights import InitialWeights


class StartingWeights:
    def __init__(self, space: Space) -> None:
        self._space = space
        self._found: dict[str, InitialWeights] = {}

    def __getitem__(self, init: str) -> "InitialWeights":
        from ssl_lib.models.initial_weights import find_initial_weights

        if init not in self._found:
            self._found[init] = find_initial_weights(init)
        return self._found[init]

    @property
    def of_search(self) -> "dict[str, InitialWeights]":
        """For each value that `model.init` takes in the search."""
        swept = self._space.parameters.get("model.init")
        names = swept.corner_values if swept else [self._space.corner_configs[0].model.init]
        return {name: self[name] for name in names if name}

    @property
    def pinned_names(self) -> dict[str, str]:
        """Those values in a form that means the same on every worker."""
        return {name: weights.name for name, weights in self.of_search.items()}
