"""A sweep stores the defaults that it began with, and carries on with them in later versions."""

from dataclasses import asdict, replace
from importlib.resources import files
from typing import Any

import yaml

from ssl_lib.config.defaults import Defaults
from ssl_lib.config.keys import flatten, nest
from ssl_lib.io.storage import Folder
from sweep.records.backups import BACKUPS, read_or_backup, warn_of_stand_in, write_json_with_backup
from sweep.records.folder import DEFAULTS, stored_space
from sweep.space.space import Space
from sweep.space.strategy import STRATEGY_KEYS, Strategy

FIRST_RELEASE = "defaults-0.1.0.yaml"  # its sweeps have no defaults.json
# What a sweep had that is older than a setting, where that is not the setting's declared default.
BEFORE_THE_SETTING = {"eval.probe": "sgd", "eval.shots": None}


def write_defaults(out: Folder, space: Space) -> None:
    strategy = {name: key.field.default for name, key in STRATEGY_KEYS.items()}
    if space.stored_defaults:
        strategy |= (read_defaults(out, space.strategy.recipe) or {}).get("strategy", {})
    defaults = {"is_first_release": space.is_first_release, "strategy": strategy}
    write_json_with_backup(out, DEFAULTS, defaults | asdict(space.defaults))


def with_stored_defaults(space: Space, out: Folder) -> Space:
    """The space as the sweep in `out` reads it. A sweep with no trial yet takes today's.

    So does one that has lost its own, and it is refused later if that would change its trials.
    """
    if not out.has("trials"):
        return space
    recipe = stored["recipe"] if (stored := stored_space(out)) else space.strategy.recipe
    if not (defaults := read_defaults(out, recipe)):
        warn_of_stand_in(out.path_of(DEFAULTS), "this version's defaults are used")
        return space
    strategy = with_strategy_defaults(space.strategy, defaults.pop("strategy"))
    if strategy.recipe != recipe:  # the user asks for other defaults
        return space
    is_first = defaults.pop("is_first_release")
    defaults["declared"] = BEFORE_THE_SETTING | defaults["declared"]
    return replace(
        space, strategy=strategy, stored_defaults=Defaults(**defaults), is_first_release=is_first
    )


def with_strategy_defaults(strategy: Strategy, defaults: dict[str, Any]) -> Strategy:
    given = flatten(strategy.model_dump(exclude_unset=True))
    prunes = bool(strategy.early_terminate.model_fields_set)
    kept = {k: v for k, v in defaults.items() if prunes or not k.startswith("early_terminate.")}
    return Strategy(**nest(kept | given))


def is_first_release(out: Folder, stored: dict[str, Any]) -> bool:
    return (read_defaults(out, stored["recipe"]) or {}).get("is_first_release", False)


def read_defaults(out: Folder, recipe: str) -> dict[str, Any] | None:
    """None if they are damaged, and have no backup."""
    if out.has(DEFAULTS) or (out / BACKUPS).has(DEFAULTS):
        return read_or_backup(Folder.read_json, out, DEFAULTS)
    release = yaml.safe_load(files(__package__).joinpath(FIRST_RELEASE).read_bytes())
    if recipe not in release["recipes"]:  # so the sweep is newer, or its own recipe is not known
        return None
    of_recipe = release["methods_by_recipe"][recipe]
    return {
        "is_first_release": True,
        "strategy": release["strategy"],
        "declared": release["declared"],
        "recipe": release["recipes"][recipe],
        "methods": {
            name: own | of_recipe.get(name, {}) for name, own in release["methods"].items()
        },
    }
