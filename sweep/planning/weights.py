"""The weights that a sweep reads: its trials' starting weights, teachers and references."""

from functools import cached_property
from typing import TYPE_CHECKING

from ssl_lib.config.resolve import with_values
from ssl_lib.config.settings import Config
from ssl_lib.errors import error_context
from sweep.space.space import Space
from sweep.space.strategy import MAJORITY, UNTRAINED

if TYPE_CHECKING:
    from ssl_lib.models.initial_weights import InitialWeights
    from ssl_lib.pretrained.frozen import FrozenEncoder


class SweepWeights:
    """Each is found and hashed once. Indexing gives those of a `model.init`."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._found: dict[str, InitialWeights] = {}
        self._encoders: dict[str, FrozenEncoder] = {}

    def __getitem__(self, init: str) -> "InitialWeights":
        from ssl_lib.models.initial_weights import find_initial_weights

        if init not in self._found:
            self._found[init] = find_initial_weights(init)
        return self._found[init]

    def encoder(self, name: str, setting: str) -> "FrozenEncoder":
        from ssl_lib.pretrained.frozen import find_encoder

        if name not in self._encoders:
            with error_context(setting):
                self._encoders[name] = find_encoder(name)
        return self._encoders[name]

    def teachers_of(self, config: Config) -> "dict[str, FrozenEncoder]":
        """By their settings' names."""
        names = {x: f"ssl.options.{x}" for x in config.ssl.code.load().encoder_options}
        return {key: self.encoder(getattr(config.ssl.options, x), key) for x, key in names.items()}

    @cached_property
    def references(self) -> "dict[str, FrozenEncoder]":
        """The space's own. The two that are always there need not be named, but may be."""
        names = [x for x in self._space.strategy.references or () if x not in (UNTRAINED, MAJORITY)]
        return {name: self.encoder(name, "references").with_estimated_depth() for name in names}

    @property
    def digests(self) -> list[str]:
        """Of each value that `model.init` takes in the search, and of each teacher."""
        swept, configs = self._space.parameters.get("model.init"), self._space.corner_configs
        inits = swept.corner_values if swept else [configs[0].model.init]
        teachers = {x.digest for config in configs for x in self.teachers_of(config).values()}
        return [self[name].digest for name in inits if name] + sorted(teachers)

    def pinned(self, config: Config) -> Config:
        """With its weights named in a form that means the same on every worker."""
        names = {key: teacher.name for key, teacher in self.teachers_of(config).items()}
        if config.model.init:
            names["model.init"] = self[config.model.init].name
        return with_values(config, names)
