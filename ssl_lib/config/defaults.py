"""The value of each setting that nobody gives. A sweep stores these, so they may change later."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from ssl_lib.config.keys import OPTIONS, declared_keys, flatten, keys_for, parse_all
from ssl_lib.config.method_code import MethodCode
from ssl_lib.config.recipes import FOR_METHOD, PRETRAINED, PRETRAINED_WITHOUT_BN, RECIPES
from ssl_lib.errors import InputError

XY = ("views.x", "views.y")
Start = Literal["scratch", "pretrained", "pretrained without BN"]


@dataclass(frozen=True)
class Defaults:
    """Layers of values by dotted name: declared, then the recipe, pretrained and the method."""

    declared: dict[str, Any]
    recipe: dict[str, Any]
    # Each built-in method's options, and the other settings that it sets. A user's method is not
    # here, because its defaults are in its own file.
    methods: dict[str, dict[str, Any]]
    pretrained: dict[str, Any] = field(default_factory=dict)  # for trials with a `model.init`
    without_bn: dict[str, dict[str, Any]] = field(default_factory=dict)  # and for those, by method

    @classmethod
    def current(cls, recipe: str, methods: Iterable[MethodCode]) -> "Defaults":
        declared = {name: key.field.default for name, key in declared_keys().items()}
        of_methods = {
            code.name: own_defaults(code) | FOR_METHOD.get((recipe, code.name), {})
            for code in methods
            if code.source is None
        }
        return cls(
            declared, dict(RECIPES[recipe]), of_methods, dict(PRETRAINED), PRETRAINED_WITHOUT_BN
        )

    def for_method(self, code: MethodCode, start: Start = "scratch") -> dict[str, Any]:
        """Checked values. A setting that is newer than these defaults is not among them."""
        own = self.methods.get(code.name, code.load().defaults)
        pretrained = {} if start == "scratch" else self.pretrained
        without_bn = self.without_bn.get(code.name, {}) if start == "pretrained without BN" else {}
        written = self.declared, self.recipe, pretrained, own, without_bn
        layers = (parse_all(each, keys_for(code)) for each in written)
        return {name: value for layer in layers for name, value in with_xy(layer).items()}


def own_defaults(code: MethodCode) -> dict[str, Any]:
    options = {k: key.field.default for k, key in keys_for(code).items() if k.startswith(OPTIONS)}
    return options | flatten(code.load().defaults)


def with_xy(settings: dict[str, Any]) -> dict[str, Any]:
    """Copies `views.xy`, if it is set, to `views.x` and `views.y`."""
    if (both := settings.get("views.xy")) is None:
        return settings
    for name in XY:
        if settings.get(name, both) != both:
            raise InputError(
                f"views.xy ({both:g}) and {name} ({settings[name]:g}) disagree. Give views.x and "
                "views.y, with views.xy null, or give views.xy alone."
            )
    return settings | dict.fromkeys(XY, both)
