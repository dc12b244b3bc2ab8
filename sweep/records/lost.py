"""Trials that a sweep once had. Their folders were deleted, or their records are beyond repair."""

from dataclasses import dataclass
from typing import Any

from ssl_lib.errors import some
from ssl_lib.evaluate.metrics.base import Metric
from ssl_lib.io.storage import Folder
from sweep.records.backups import BACKUPS, if_whole
from sweep.records.folder import RESULTS
from sweep.records.ranking import ranked
from sweep.records.tables import listed_trial, rows_of
from sweep.records.trials import (
    Record,
    backup_of,
    has_files,
    load_record,
    parse_record,
    trial_folder,
    used_ids,
)
from sweep.terminal import show_params

NOTED = ".lost.json"  # ends the name of what is known of a lost trial that had no backup


@dataclass(frozen=True)
class LostTrial:
    trial: str
    is_deleted: bool
    record: Record | None  # the last that is known of it


def lost_trials(out: Folder, records: list[Record]) -> list[LostTrial]:
    once = {*used_ids(out, records), *(row["trial"] for row in rows_of(out, RESULTS))}
    lost = []
    for trial in sorted(once - {record.trial for record in records}, key=int):
        if load_record(out, trial):  # a running sweep has just started it
            continue
        folder, backups = trial_folder(out, trial), out / BACKUPS / "trials"
        record = if_whole(parse_record, *backup_of(folder))
        record = record or if_whole(parse_record, backups, trial + NOTED)
        if not record and (listed := listed_trial(out, trial)):
            record = Record(**listed)
        lost.append(LostTrial(trial, not has_files(folder), record))
    return lost


def summarize_lost(out: Folder, records: list[Record], metric: Metric) -> list[dict[str, Any]]:
    """`summary.json`'s `lost_trials`."""
    lost = lost_trials(out, records)
    # Once all its trials are deleted, a folder may be used for another metric.
    known = [x.record for x in lost if x.record and all(metric.name in y for y in x.record.history)]
    ranking = ranked(sorted(records + known, key=lambda record: int(record.trial)), metric)
    values = {record.trial: record.value(metric) for record in ranking}

    def repeat_of(record: Record) -> str | None:
        later = (each for each in records if int(each.trial) > int(record.trial))
        return next((x.trial for x in later if x.shown_params == record.shown_params), None)

    return [
        {
            "trial": each.trial,
            "cause": "deleted" if each.is_deleted else "damaged",
            "params": each.record and each.record.shown_params,
            "value": values.get(each.trial),
            "was_best": each.trial in [*values][:1] if each.record else None,
            "repeated_as": each.record and repeat_of(each.record),
        }
        for each in lost
    ]


def describe_lost(lost: list[dict[str, Any]], metric: Metric) -> list[str]:
    """The best has a sentence of its own, as its loss changes the answer."""
    sentences = []
    causes = {"deleted": "deleted", "damaged": "lost to a damaged record"}
    for best in (each for each in lost if each["was_best"]):
        settings = f" ({show_params(best['params'])})" * bool(best["params"])
        text = f"Trial {best['trial']}{settings} had been the best, with {metric.name} "
        text += f"{metric.show(best['value'])}, but it has been {causes[best['cause']]}. "
        if best["repeated_as"]:
            sentences.append(f"{text}Trial {best['repeated_as']} repeats its settings.")
        else:
            sentences.append(f"{text}The answer is chosen from the remaining trials.")
    for cause, wording in causes.items():
        if others := [each for each in lost if each["cause"] == cause and not each["was_best"]]:
            names = some([each["trial"] for each in others])
            text = f"Trial {names} has" if len(others) == 1 else f"Trials {names} have"
            text += f" been {wording}, and the answer leaves that work out."
            is_unknown = any(each["was_best"] is None for each in others)
            sentences.append(text + " It may have included the best trial." * is_unknown)
    return sentences
