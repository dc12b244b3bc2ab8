"""Taking possession of a sweep's folder: one driver at a time, and one sweep for good."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import yaml

from ssl_lib.caches.catalog import LOCATIONS
from ssl_lib.caches.stages.base import DptStage
from ssl_lib.config.keys import KEYS, flatten
from ssl_lib.config.resolve import changed_since
from ssl_lib.errors import InputError, some
from ssl_lib.io.digests import digest_bytes
from ssl_lib.io.storage import Folder
from sweep.planning.plan import Plan
from sweep.records.lock import exclusive_lock
from sweep.records.trials import FORMAT, load_records
from sweep.report.results import SPLITS
from sweep.space.loading import RECORDED

SPACE, METHODS = "space.yaml", "own-methods"
OUTPUTS = (
    SPACE,
    "summary.json",
    "results.csv",
    "results.parquet",
    "history.parquet",
    "final.parquet",
    "optuna.db",
    *("intervals.parquet", "finalists.json", "samples.png", "corruptions.png"),
    *("report.html", "report.md", "report.tex"),
)
PACKAGES = ("ssl-sweep", "torch", "torchvision", "transformers", "ray", "optuna", "numpy", "pillow")
SEARCH = ("method", "metric", "seed", "early_terminate")  # the rest of the top level may change
CHANGED_DEFAULTS = ("train.gpu_step",)  # once `plain`


def stored_space(out: Folder) -> dict[str, Any] | None:
    """What an earlier command recorded, having checked that no one else's files are in the way."""
    try:
        stored = yaml.safe_load(out.read(SPACE))
        stored_format = stored[RECORDED]["format"]
    except (FileNotFoundError, yaml.YAMLError, KeyError, TypeError):
        if theirs := [name for name in (*OUTPUTS, "trials", "confirm", METHODS) if out.has(name)]:
            raise InputError(
                f"--out: {out} is not a sweep's folder, and its {some(theirs)} would be "
                "overwritten. Choose another."
            ) from None
        return None
    if stored_format > FORMAT:
        raise InputError(f"--out: {out} is from a newer ssl-sweep; upgrade to open it.")
    return stored


def opened_space(out: Folder) -> dict[str, Any]:
    """The same, for a command that needs a sweep to be there."""
    if not (out.has(SPACE) and (stored := stored_space(out))):
        raise InputError(
            f"{out} is not a sweep's folder, which has a {SPACE}. Give what was --out."
        )
    return stored


def with_stored_defaults(plan: Plan) -> Plan:
    """A stored sweep keeps the defaults that it began with, where those have changed since."""
    space = plan.space
    if (stored := stored_space(plan.out)) and plan.out.has("trials"):
        given = {*stored[RECORDED].get("given", ()), *space.fixed, *space.parameters}
        before = flatten(stored["config"])
        if kept := {k: before[k] for k in CHANGED_DEFAULTS if k in before and k not in given}:
            defaulted, methods = space.defaulted | kept.keys(), tuple(space.methods)
            plan.space = replace(
                space, fixed=space.fixed | kept, defaulted=defaulted, defaulted_for=methods
            )
    return plan


def check_same_sweep(plan: Plan) -> None:
    stored = stored_space(plan.out)
    if stored is None or not (records := load_records(plan.out)):
        return
    now = yaml.safe_load(yaml.safe_dump(plan.space.as_yaml()))
    before, now = search_definition(stored), search_definition(now)
    changed = {k: (v, now.get(k, "not fixed")) for k, v in before.items() if now.get(k, ...) != v}
    # The records also hold what the space does not: each method's own defaults, and a user's code.
    for record in [] if changed else [each for each in records if each.history]:
        changed |= changed_since(record.settings, plan.space.config(record.params))
    changes = [describe_change(k, *values) for k, values in changed.items() if k not in LOCATIONS]
    if not changes and stored[RECORDED]["data"] != plan.fingerprint:
        changes = changed_images(plan) or [
            "its images, labels, depth source, views' source or model.init have changed"
        ]
        if (revision := stored[RECORDED]["depth_revision"]) and revision != depth_revision(plan):
            changes = [
                "the weights of depth.model have changed (for a model on Hugging Face, "
                f"--set depth.model=NAME@{revision} gives the old ones)"
            ]
    if changes:
        raise InputError(
            f"--out: {plan.out} holds a different sweep: {some(changes)}. Undo that, or run it "
            "with another --out."
        )


def changed_images(plan: Plan) -> list[str]:
    """As far as the sweep's list shows. It leaves out unreadable images and copies."""
    if not plan.out.has(SPLITS):
        return []
    before = {row["path"]: row for row in plan.out.read_table(SPLITS).to_pylist()}
    items = {item.name: item for item in plan.catalog.items}
    used = plan.catalog.split()[0].images(with_test=True)
    kept = before.keys() & items.keys()
    kinds = {
        "added": {item.name for item in used} - before.keys(),
        "removed": before.keys() - items.keys(),
        "edited": {name for name in kept if before[name]["key"] != items[name].key},
        "relabelled": {name for name in kept if before[name]["label"] != items[name].label},
    }
    return [
        f"its images have changed ({len(names)} {kind}: {some(sorted(names), 3)})"
        for kind, names in kinds.items()
        if names
    ]


def describe_change(name: str, before: Any, now: Any) -> str:
    if name == "ssl.method_file":
        return f"the file of ssl.method has been edited ({METHODS}/ has the old one)"
    return f"{name} was {before} and is {now}"


def depth_revision(plan: Plan) -> str | None:
    stages = (catalog.depth for catalog in plan.catalogs.values())
    return next((each.weights.revision for each in stages if isinstance(each, DptStage)), None)


def search_definition(space: dict[str, Any]) -> dict[str, Any]:
    free = {*LOCATIONS, *(name for name, key in KEYS.items() if not key.affects_trials)}
    free.remove("eval.compare_by")  # it changes no trial, but which ones run
    fixed = {k: v for k, v in flatten(space["config"]).items() if k not in free}
    return {name: space[name] for name in ("parameters", *SEARCH)} | fixed


@contextmanager
def claim_folder(plan: Plan) -> Iterator[str]:
    """Holds the folder for this plan, and yields the id that the sweep keeps for life."""
    out = plan.out
    stored_space(out)  # refuses a stranger's folder before even a lock is left in it
    with exclusive_lock(out):
        out.remove_partials()
        plan.cache.remove_partials(older_than=24 * 3600)  # another sweep may be writing the rest
        check_same_sweep(plan)
        stored = stored_space(out)
        recorded: dict[str, Any] = {
            "format": FORMAT,
            "id": stored[RECORDED]["id"] if stored else uuid.uuid4().hex[:8],
            "data": plan.fingerprint,
            "cache": plan.given_cache,
            "depth_revision": depth_revision(plan),
            "given": sorted(plan.space.fixed.keys() - plan.space.defaulted),
            "versions": {name: version(name) for name in PACKAGES},
        }
        if stored and out.has("trials") and stored[RECORDED]["versions"] != recorded["versions"]:
            recorded |= {
                "versions": stored[RECORDED]["versions"],
                "latest_versions": recorded["versions"],
            }
        document = plan.space.as_yaml() | {RECORDED: recorded}
        out.write(SPACE, yaml.safe_dump(document, sort_keys=False, allow_unicode=True).encode())
        for code in plan.space.methods.values():
            if code.source:
                (out / METHODS).write(f"{digest_bytes(code.source)}.py", code.source)
        yield recorded["id"]
