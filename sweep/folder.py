"""Taking possession of a sweep's folder: one driver at a time, and one sweep for good."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import filelock
import yaml

from ssl_lib.caches.catalog import LOCATIONS
from ssl_lib.caches.stages import DptStage
from ssl_lib.config.keys import KEYS, flatten
from ssl_lib.errors import InputError, some
from ssl_lib.storage import Folder
from sweep.plan import Plan
from sweep.records import FORMAT, load_records
from sweep.space.loading import RECORDED

SPACE = "space.yaml"
OUTPUTS = (SPACE, "summary.json", "results.csv", "results.parquet", "history.parquet", "optuna.db")
PACKAGES = ("ssl-sweep", "torch", "torchvision", "transformers", "ray", "optuna", "numpy", "pillow")
SEARCH = ("method", "metric", "seed", "early_terminate")  # the rest of the top level may change


def stored_space(out: Folder) -> dict[str, Any] | None:
    """What an earlier command recorded, having checked that no one else's files are in the way."""
    try:
        stored = yaml.safe_load(out.read(SPACE))
        stored_format = stored[RECORDED]["format"]
    except (FileNotFoundError, yaml.YAMLError, KeyError, TypeError):
        if theirs := [name for name in (*OUTPUTS, "trials") if out.has(name)]:
            raise InputError(
                f"--out: {out} is not a sweep's folder, and its {some(theirs)} would be "
                "overwritten. Choose another."
            ) from None
        return None
    if stored_format > FORMAT:
        raise InputError(f"--out: {out} is from a newer ssl-sweep; upgrade to open it.")
    return stored


def check_same_sweep(plan: Plan) -> None:
    stored = stored_space(plan.out)
    if stored is None or not load_records(plan.out):
        return
    before, now = essence(stored), essence(plan.space.as_yaml())
    # Settings that are newer than the folder are in `now` only, and do not count.
    changes = [
        f"{k} was {v} and is {now.get(k, 'swept')}"
        for k, v in before.items()
        if now.get(k, ...) != v
    ]
    if not changes and stored[RECORDED]["data"] != plan.fingerprint:
        changes = ["its images, labels or depth source have changed"]
        if (revision := stored[RECORDED]["depth_revision"]) and revision != depth_revision(plan):
            changes = [
                "the weights of depth.model have changed (for a model on Hugging Face, "
                f"--set depth.model=NAME@{revision} gives the old ones)"
            ]
    if changes:
        raise InputError(
            f"--out: {plan.out} holds a different sweep: {some(changes)}. Choose another --out."
        )


def depth_revision(plan: Plan) -> str | None:
    stages = (catalog.depth for catalog in plan.catalogs.values())
    return next((each.weights.revision for each in stages if isinstance(each, DptStage)), None)


def essence(space: dict[str, Any]) -> dict[str, Any]:
    free = {*LOCATIONS, *(name for name, key in KEYS.items() if not key.shapes_trials)}
    fixed = {k: v for k, v in flatten(space["config"]).items() if k not in free}
    return {name: space[name] for name in ("parameters", *SEARCH)} | fixed


@contextmanager
def claim(plan: Plan) -> Iterator[str]:
    """Holds the folder for this plan, and yields the id that the sweep keeps for life."""
    out = plan.out
    stored_space(out)  # refuses a stranger's folder before even a lock is left in it
    os.makedirs(out.path, exist_ok=True)
    lock = filelock.FileLock(out.path_of(".lock"))
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"--out: another ssl-sweep is using {out}.") from None
    try:
        check_same_sweep(plan)
        stored = stored_space(out)
        recorded: dict[str, Any] = {
            "format": FORMAT,
            "id": stored[RECORDED]["id"] if stored else uuid.uuid4().hex[:8],
            "data": plan.fingerprint,
            "depth_revision": depth_revision(plan),
            "versions": {name: version(name) for name in PACKAGES},
        }
        document = plan.space.as_yaml() | {RECORDED: recorded}
        out.write(SPACE, yaml.safe_dump(document, sort_keys=False, allow_unicode=True).encode())
        yield recorded["id"]
    finally:
        lock.release()
