"""Trials as the result tables last had them, for a sweep that is older than its backups."""

import time
from typing import Any

from ssl_lib.io.checkpoint_header import read_metadata
from ssl_lib.io.storage import Folder
from ssl_lib.train.history import BEST, LAST
from sweep.records.backups import if_whole
from sweep.records.defaults import is_first_release
from sweep.records.folder import HISTORY, RESULTS, read_table, stored_space

Fields = dict[str, Any]  # of a `Record`


def rows_of(out: Folder, name: str) -> list[dict[str, Any]]:
    table = if_whole(read_table, out, name)
    return table.to_pylist() if table else []


def listed_trial(out: Folder, trial: str) -> Fields | None:
    """Of its settings, this has only the swept ones."""
    row = next((row for row in rows_of(out, RESULTS) if row["trial"] == trial), None)
    if not (row and (space := stored_space(out))):
        return None
    curve = [each for each in rows_of(out, HISTORY) if each.pop("trial") == trial]
    if row.get("best_epoch") not in (None, *(each["epoch"] for each in curve)):
        return None
    swept = {name: row[name] for name in space["parameters"] if row.get(name) is not None}
    initial = curve.pop(0) if curve and curve[0]["epoch"] == 0 != row.get("best_epoch") else None
    return {name: row[name] for name in ("trial", "status", "reason", "epochs", "seconds")} | {
        "params": swept,
        "settings": swept,
        "started": time.time(),
        "history": curve,
        "initial": initial,
        "is_smoothed": space["method"] != "grid" and not is_first_release(out, space),
    }


def rebuilt_trial(out: Folder, trial: str) -> Fields | None:
    """The tables have its status and its history, and a checkpoint has its settings."""
    folder, listed, space = out / "trials" / trial, listed_trial(out, trial), stored_space(out)
    headers = (read_metadata(folder.path_of(name)) for name in (LAST, BEST) if folder.has(name))
    if not (listed and space and (header := next(filter(None, headers), None))):
        return None
    settings = header["settings"]
    # Any value will do for a parameter that has no effect in this trial.
    params = {
        name: settings.get(name, spec.get("values", [spec.get("min")])[0])
        for name, spec in space["parameters"].items()
    }
    is_paused = listed["status"] == "pruned" and folder.has(LAST)
    return listed | {"params": params, "settings": settings, "is_paused": is_paused}
