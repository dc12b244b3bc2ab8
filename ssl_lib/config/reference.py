"""Prints docs/settings.md from the declarations; `make docs` runs it."""

import json
from itertools import groupby

from ssl_lib.config.keys import KEYS, Key
from ssl_lib.config.recipes import DEFAULT_RECIPE, RECIPES

INTRODUCTION = f"""\
# Settings

<!-- Made by `make docs` from ssl_lib/config. Edit the declarations, not this page. -->

Fix a setting under `config:` in a [search space](search-spaces.md) or with `--set KEY=VALUE`, or
sweep it under `parameters:`. Defaults are those of the `{DEFAULT_RECIPE}` recipe; where another
recipe differs, its value follows."""


def table_row(key: Key) -> str:
    defaults = [f"`{json.dumps(key.field.default)}`"] + [
        f"{recipe}: `{json.dumps(values[key.name])}`"
        for recipe, values in RECIPES.items()
        if key.name in values
    ]
    meaning = f"{key.field.description}."
    if key.conditions:
        meaning += f" Only when {' and '.join(each.condition for each in key.conditions)}."
    return f"| `{key.name}` | {'<br>'.join(defaults)} | {key.allowed} | {meaning} |"


def reference_page() -> str:
    lines = [INTRODUCTION]
    for section, keys in groupby(KEYS.values(), lambda key: key.name.partition(".")[0]):
        lines += [f"\n## {section}\n", "| Key | Default | Allowed | Meaning |", "|---|---|---|---|"]
        lines += map(table_row, keys)
    return "\n".join(lines)


if __name__ == "__main__":
    print(reference_page())
