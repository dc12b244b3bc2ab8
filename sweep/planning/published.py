"""Which of a sweep's encoders stand for the rows of a published table, and how faithfully."""

from collections.abc import Iterable, Mapping
from typing import Any

from ssl_lib.config.settings import Config
from sweep.planning.plan import Plan
from sweep.terminal import say

SHOWN_DEPARTURES = 4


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
    if not (table := plan.space.published):
        return
    rows = match_rows(plan, {str(n): each for n, each in enumerate(plan.space.all_configs)})
    say("Published", f"The report will set the figures of {table.source} beside ours.")
    if departures := describe_departures(rows):
        say("", f"It will give no verdict on them, as the study's run differs: {departures}.")
    elif plan.space.corner_configs[0].eval.generated:
        say("", "Its corrupted images will be generated, so those figures will get no verdict.")
