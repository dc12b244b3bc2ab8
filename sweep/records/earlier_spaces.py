"""A sweep that began with an earlier version of a shipped space carries on with that version."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ssl_lib.io.storage import Folder
from sweep.records.folder import SPACE, space_folder, stored_space
from sweep.space import demo
from sweep.space.loading import is_shipped, load_space
from sweep.space.space import Space
from sweep.terminal import note

EARLIER_RECIPES = {"depth-study-imagenette": "imagenette", "augmentation-study": "moco-imagenet"}


def with_earlier_recipe(space: Space) -> Space | None:
    """A study's space with the recipe that it used to have, if it is one."""
    if not (space.published and (recipe := EARLIER_RECIPES.get(space.strategy.recipe))):
        return None
    return replace(space, strategy=space.strategy.model_copy(update={"recipe": recipe}))


def as_it_began(space: Space, origin: object, overrides: Mapping[str, Any], out: Folder) -> Space:
    """`origin` is what named the space.

    The studies' spaces took other recipes, metrics and baselines when they were given their
    published tables, so a stored space with no table is from before that.
    """
    if not (space.published and isinstance(origin, str | os.PathLike) and is_shipped(origin)):
        return space
    if not (out.has("trials") and (stored := stored_space(out))) or stored.get("published"):
        return space
    is_as_small = (stored["recipe"] == demo.RECIPE) == (space.strategy.recipe == demo.RECIPE)
    began = stored["name"], stored["parameters"].keys()
    if not (is_as_small and began == (space.strategy.name, space.parameters.keys())):
        return space  # it is another sweep, and will be refused as one
    own = space_folder(out).path_of(SPACE)
    note(
        f"{out} began with an earlier version of {space.strategy.name}, so it carries on with its "
        f"own {SPACE}. For the present version, give another --out."
    )
    return load_space(own, overrides)
