"""Which of a sweep's encoders stand for the rows of a published table, and how faithfully."""

from collections.abc import Iterable, Mapping
from typing import Any

from ssl_lib.config.settings import Config
from ssl_lib.errors import some
from sweep.planning.plan import Plan
from sweep.space.space import MAX_CORNERS
from sweep.terminal import say

SHOWN_DEPARTURES = 4
NEEDS_SEEDS = "a fine-tuned figure has an interval only if eval.seeds is 2 or more"


def match_rows(plan: Plan, configs: Mapping[str, Config]) -> list[dict[str, Any]]:
    """For each row, the name of its config, if it has one, and how that departs from the study."""
    if not (table := plan.space.published):
        return []
    splits, _ = plan.data.catalog.split()
    of_data = table.data_departures([len(splits.train), len(splits.for_final_figures)])
    closest = (table.closest(number, configs) for number in range(len(table.rows)))
    return [
        {"trial": match and match[0], "departures": of_data + (match[1] if match else [])}
        for match in closest
    ]


def describe_departures(rows: Iterable[dict[str, Any]]) -> str:
    departures = [*dict.fromkeys(text for row in rows for text in row["departures"])]
    more = len(departures) - SHOWN_DEPARTURES
    return "; ".join(departures[:SHOWN_DEPARTURES]) + f"; and {more} more" * (more > 0)


def print_published(plan: Plan) -> None:
    """Before anything is paid for, it says whether the sweep can reproduce its table."""
    space = plan.space
    if not (table := space.published):
        return
    grid = [*(space.grid or {}).values()]
    configs = [*space.all_configs, *map(space.config, grid[:MAX_CORNERS])]
    matches = match_rows(plan, {str(number): each for number, each in enumerate(configs)})
    say("Published", f"The report will set the figures of {table.source} beside ours.")
    pairs = zip(table.rows, matches, strict=True)
    if absent := [row.name for row, match in pairs if not (match["trial"] or row.reference)]:
        say("", f"No trial has the settings of these rows: {some(absent)}.")
    if departures := describe_departures(matches):
        say("", f"A run that differs from the study's will get no verdict: {departures}.")
    if configs[0].eval.generated:
        say("", "Corrupted images that are generated, and not official, will get no verdict.")
    if configs[0].transfer.sources and configs[0].eval.seeds < 2:
        say("", f"Transfer will get no verdict: {NEEDS_SEEDS}.")
