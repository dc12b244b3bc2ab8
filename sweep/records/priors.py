"""The best settings of earlier sweeps. A sweep keeps a copy, so that it resumes without them."""

from collections.abc import Sequence
from typing import Any

from ssl_lib.errors import InputError, error_context
from ssl_lib.io.storage import Folder
from sweep.records.backups import read_or_backup
from sweep.records.folder import EARLIER, PRIORS, opened_space, stored_summary
from sweep.records.ranking import ranked_groups
from sweep.records.trials import load_records
from sweep.space.strategy import Objective

KEPT = 5  # trials of each of an earlier sweep's groups

Priors = Sequence[list[dict[str, Any]]]  # for each sweep, its trials' settings, the best first


def read_priors(paths: Sequence[str], out: Folder) -> dict[str, list[dict[str, Any]]]:
    """Of `prior_runs`, and of what this folder held before it was given more epochs."""
    stored = read_or_backup(Folder.read_json, out, PRIORS) or {}
    earlier = {f"{EARLIER}/{name}": out / EARLIER / name for name in (out / EARLIER).names()}
    found = {name: stored.get(name) or best_settings(folder) for name, folder in earlier.items()}
    with error_context("prior_runs"):
        for path in paths:
            found[path] = stored.get(path) or best_settings(Folder.for_reading(path, "The folder"))
            if not found[path]:
                raise InputError(f"{path} has no finished trial to learn from.")
    return found


def best_settings(sweep: Folder) -> list[dict[str, Any]]:
    """By that sweep's own metric. Only their order is kept, as its scores may be of other data."""
    objective = opened_space(sweep)["metric"]
    summary = stored_summary(sweep)
    first = Objective(**(objective[0] if isinstance(objective, list) else objective))
    metric = first.metric(summary.get("metric", "knn_top1"))
    groups = ranked_groups(load_records(sweep), metric, summary.get("compared", []))
    return [group[n].settings for n in range(KEPT) for group in groups if n < len(group)]


def stored_priors(out: Folder) -> Priors:
    return [*(read_or_backup(Folder.read_json, out, PRIORS) or {}).values()]
