"""Lists a grid's distinct trials, without resolving a whole config for each of its points.

Nothing follows from most settings, so points that differ only in those are copies of one config.
Each point is still checked.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import product
from typing import Any

from ssl_lib.config.declare import OnlyWhen
from ssl_lib.config.keys import keys_for
from ssl_lib.config.method_code import MethodCode
from ssl_lib.config.resolve import check, with_values
from ssl_lib.config.settings import Config
from ssl_lib.io.digests import digest
from ssl_lib.io.progress import tracked

# Other settings' defaults or values follow from these, or which settings count.
LEADING = re.compile(r"(ssl|model)\..*|views\.(x|y|xy)|data\.crop_size|train\.epochs")

Params = dict[str, Any]  # a value for each swept key


def list_grid(
    axes: Mapping[str, Sequence[Any]],
    config_of: Callable[[Params], Config],
    identifying: Callable[[Config], dict[str, Any]],
) -> dict[str, Params]:
    """The first point for each digest of the settings that `identifying` gives."""
    leading = [*filter(LEADING.fullmatch, axes)]
    others = [name for name in axes if name not in leading]
    families: dict[tuple[Any, ...], Family] = {}
    grid: dict[str, Params] = {}
    for values in tracked([*product(*axes.values())], "Checking", "points of the grid"):
        params = dict(zip(axes, values, strict=True))
        if (key := tuple(params[name] for name in leading)) not in families:
            families[key] = Family(config_of(params), identifying)
        grid.setdefault(families[key].identity({name: params[name] for name in others}), params)
    return grid


class Family:
    """The points that agree in the leading settings."""

    def __init__(self, first: Config, identifying: Callable[[Config], dict[str, Any]]) -> None:
        self._first, self._identifying = first, identifying
        self._conditions = conditions_of(first.ssl.code)
        self._settings: dict[tuple[bool, ...], dict[str, Any]] = {}  # by the conditions that hold

    def identity(self, values: Params) -> str:
        config = with_values(self._first, values)
        check(config)
        with config.ssl.code.error_context():
            config.ssl.code.load().check(config)
        if (holding := tuple(x.holds(config) for x in self._conditions)) not in self._settings:
            self._settings[holding] = dict(sorted(self._identifying(config).items()))
        settings = self._settings[holding]
        return digest(settings | {k: v for k, v in values.items() if k in settings})


@cache
def conditions_of(code: MethodCode) -> list[OnlyWhen]:
    return [*dict.fromkeys(each for key in keys_for(code).values() for each in key.conditions)]
