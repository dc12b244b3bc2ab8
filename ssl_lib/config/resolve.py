"""From a recipe and a user's values to a checked `Config`."""

from collections.abc import Mapping
from typing import Any

from ssl_lib.config.keys import KEYS, nest, parse_all
from ssl_lib.config.recipes import DEFAULT_RECIPE, RECIPES
from ssl_lib.config.settings import Config
from ssl_lib.errors import InputError


def make_config(settings: Mapping[str, Any], *, recipe: str = DEFAULT_RECIPE) -> Config:
    """A recipe's config with `settings` over it, given by dotted name or as nested sections."""
    if recipe not in RECIPES:
        raise InputError(f"recipe: {recipe!r} is not allowed. Allowed: {' or '.join(RECIPES)}.")
    config = Config.model_validate(nest(RECIPES[recipe] | parse_all(settings)))

    augment = config.augment
    if augment.blur_sigma_min > augment.blur_sigma_max:
        raise InputError(
            f"augment.blur_sigma_min ({augment.blur_sigma_min}) is above "
            f"augment.blur_sigma_max ({augment.blur_sigma_max})."
        )
    exact_depth = config.depth.channel and config.depth.source == "scenes"
    if exact_depth and (config.data.source != "scenes" or config.data.unlabelled):
        raise InputError(
            "depth.source: scenes knows only the depth of data.source: scenes. "
            "For other images, use dpt or a folder of your own maps."
        )
    return config


def effective_settings(config: Config) -> dict[str, Any]:
    """The settings that have an effect. Two configs that agree on these are the same trial."""
    return {name: key.value_in(config) for name, key in KEYS.items() if key.matters_in(config)}
