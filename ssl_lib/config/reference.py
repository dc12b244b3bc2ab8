"""Prints docs/settings.md from the declarations; `make docs` runs it."""

import json
from collections.abc import Iterable, Mapping
from itertools import dropwhile, groupby
from typing import Any

from ssl_lib.config.keys import OPTIONS, Key, declared_keys, keys_for
from ssl_lib.config.method_code import MethodCode
from ssl_lib.config.recipes import (
    DEFAULT_RECIPE,
    FOR_METHOD,
    PRETRAINED,
    PRETRAINED_WITHOUT_BN,
    RECIPES,
)
from ssl_lib.registry import METHODS

Overrides = Mapping[str, Mapping[str, Any]]  # a recipe or method → its own defaults

INTRODUCTION = f"""\
# Settings

<!-- Made by `make docs` from the declarations. Edit those, not this page. -->

Fix a setting under `config:` in a [search space](search-spaces.md) or with `--set KEY=VALUE`, or
sweep it under `parameters:`. Defaults are those of the `{DEFAULT_RECIPE}` recipe; where another
recipe or a method differs, its value follows, and the last that applies wins."""


def table_row(key: Key, overrides: Overrides) -> str:
    given = ((who, values[key.name]) for who, values in overrides.items() if key.name in values)
    # After one that differs, the default itself is worth stating, since it may undo that one.
    stated = dropwhile(lambda each: each[1] == key.field.default, given)
    defaults = [f"`{json.dumps(key.field.default)}`"]
    defaults += [f"{who}: `{json.dumps(value)}`" for who, value in stated]
    meaning = f"{key.field.description}."
    if key.conditions:
        meaning += f" Only when {' and '.join(each.condition for each in key.conditions)}."
    return f"| `{key.name}` | {'<br>'.join(defaults)} | {key.allowed} | {meaning} |"


def table(heading: str, keys: Iterable[Key], overrides: Overrides) -> list[str]:
    head = [f"\n## {heading}\n", "| Key | Default | Allowed | Meaning |", "|---|---|---|---|"]
    return head + [table_row(key, overrides) for key in keys]


def reference_page() -> str:
    lines, methods = [INTRODUCTION], [MethodCode(name) for name in METHODS]
    overrides = {
        **RECIPES,
        "with model.init": PRETRAINED,
        **{code.name: code.load().defaults for code in methods},
        **{f"{name} on {recipe}": values for (recipe, name), values in FOR_METHOD.items()},
        **{f"{name} with model.init and no BN": x for name, x in PRETRAINED_WITHOUT_BN.items()},
    }
    for section, keys in groupby(declared_keys().values(), lambda key: key.name.partition(".")[0]):
        lines += table(section, keys, overrides)
    for code in methods:
        options = [key for name, key in keys_for(code).items() if name.startswith(OPTIONS)]
        by_recipe = {recipe: FOR_METHOD.get((recipe, code.name), {}) for recipe in RECIPES}
        lines += table(f"ssl.options of {code.name}", options, by_recipe)
    return "\n".join(lines)


if __name__ == "__main__":
    print(reference_page())
