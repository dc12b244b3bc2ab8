"""Refuses to carry on in a folder that holds a different sweep, and says what differs."""

from dataclasses import replace
from typing import Any

import yaml

from ssl_lib.caches.catalog import LOCATIONS
from ssl_lib.config.keys import declared_keys, flatten
from ssl_lib.config.resolve import changed_since
from ssl_lib.errors import InputError, some
from ssl_lib.geometry.dpt_weights import commit_in
from sweep.planning.growth import Growth
from sweep.planning.plan import Plan
from sweep.planning.weights import SweepWeights
from sweep.records.backups import if_whole
from sweep.records.folder import OWN_METHODS, SPACE, SPLITS, SUMMARY, read_json, stored_space
from sweep.records.tables import rows_of
from sweep.records.trials import Record, load_records
from sweep.space.loading import RECORDED
from sweep.space.parameters import Choice, includes
from sweep.space.strategy import EarlyTerminate
from sweep.terminal import note


def check_same_sweep(plan: Plan, may_grow: bool) -> Growth | None:
    """Returns how the sweep has grown, if the folder has any trials."""
    stored = stored_space(plan.out)
    if not (records := load_records(plan.out)):
        return None
    if stored is None:
        refuse(plan, changes_without_space(plan, records))
        note(f"{plan.out.path_of(SPACE)} is damaged, and this command's space takes its place.")
        return None
    growth = Growth(plan.space, stored)
    if may_grow and (space := growth.space_before) is not plan.space:
        data = plan.data.for_space(space)
        plan = replace(plan, space=space, data=data, weights=SweepWeights(space))
    now = yaml.safe_load(yaml.safe_dump(plan.space.as_yaml()))
    before, now = search_definition(stored), search_definition(now)
    changed = {k: (v, now.get(k, "not fixed")) for k, v in before.items() if now.get(k, ...) != v}
    changed |= {k: ("not swept", now[k]) for k in plan.space.parameters if k not in before}
    changes = describe_changes(changed or changed_settings(plan, records))
    if not changes and stored[RECORDED]["data"] != plan.fingerprint:
        changes = changed_images(plan) or [
            "its images, labels, depth source, views' source, teacher or model.init have changed"
        ]
        old, new = stored[RECORDED]["depth_revision"], plan.data.depth_revision
        if old and old != new:
            changes = [describe_other_dpt(old, new)]
    refuse(plan, changes)
    return growth


def describe_other_dpt(old: str, new: str | None) -> str:
    if new and commit_in(new) == old:
        return "it was trained on the wrong depth that ssl-sweep up to 0.2.0 got from depth.model"
    return (
        "the weights of depth.model have changed (for a model on Hugging Face, "
        f"--set depth.model=NAME@{commit_in(old)} gives the old ones)"
    )


def refuse(plan: Plan, changes: list[str]) -> None:
    if changes:
        raise InputError(
            f"--out: {plan.out} holds a different sweep: {some(changes)}. Undo that, or run it "
            "with another --out."
        )


def changed_settings(plan: Plan, records: list[Record]) -> dict[str, tuple[Any, Any]]:
    """The records also hold what the space does not: methods' own defaults, and a user's code."""
    changed: dict[str, tuple[Any, Any]] = {}
    for record in (each for each in records if each.history):
        changed |= changed_since(record.settings, plan.space.config(record.params))
    return changed


def changes_without_space(plan: Plan, records: list[Record]) -> list[str]:
    """What the other files show, if `space.yaml` is lost."""
    swept = plan.space.parameters
    changes = [
        f"trial {record.trial} is not in this space"
        for record in records
        if record.params.keys() != swept.keys()
        or not all(includes(swept[k], Choice([v])) for k, v in record.shown_params.items())
    ]
    metric = (if_whole(read_json, plan.out, SUMMARY) or {}).get("metric", plan.metric.name)
    changes += [describe_change("metric", metric, plan.metric.name)] * (metric != plan.metric.name)
    return changes or describe_changes(changed_settings(plan, records)) or changed_images(plan)


def changed_images(plan: Plan) -> list[str]:
    """Describes the changes that `splits.parquet` shows.

    It lists no unreadable image and no copy.
    """
    if not (before := {row["path"]: row for row in rows_of(plan.out, SPLITS)}):
        return []
    items = {item.name: item for item in plan.data.catalog.items}
    used = plan.data.catalog.split()[0].images(with_test=True)
    kept = before.keys() & items.keys()
    kinds = {
        "added": {item.name for item in used} - before.keys(),
        "removed": before.keys() - items.keys(),
        "edited": {name for name in kept if before[name]["key"] != items[name].content},
        "relabelled": {name for name in kept if before[name]["label"] != items[name].label},
        "regrouped": {name for name in kept if before[name].get("group") != items[name].group},
    }
    return [
        f"its images have changed ({len(names)} {kind}: {some(sorted(names), 3)})"
        for kind, names in kinds.items()
        if names
    ]


def describe_changes(changed: dict[str, tuple[Any, Any]]) -> list[str]:
    return [describe_change(k, *values) for k, values in changed.items() if k not in LOCATIONS]


def describe_change(name: str, before: Any, now: Any) -> str:
    if name == "ssl.method_file":
        return f"the file of ssl.method has been edited ({OWN_METHODS}/ has the old one)"
    if name == "model.backbone_file":
        return f"the file of model.backbone has been edited ({OWN_METHODS}/ has the old one)"
    before, now = ("unset" if each is None else each for each in (before, now))
    return f"{name} was {before} and is {now}"


def search_definition(space: dict[str, Any]) -> dict[str, Any]:
    free = {*LOCATIONS, *(name for name, key in declared_keys().items() if not key.affects_trials)}
    free.remove("eval.compare_by")  # it changes no trial, but which ones run
    fixed = {k: v for k, v in flatten(space["config"]).items() if k not in free}
    swept = {name: describe_spec(spec) for name, spec in space["parameters"].items()}
    metrics = space["metric"] if isinstance(space["metric"], list) else [space["metric"]]
    objectives = (" to ".join(filter(None, [x["name"] or "unset", x["goal"]])) for x in metrics)
    given = space["early_terminate"] or {}
    pruning = {f"early_terminate.{name}": given.get(name) for name in EarlyTerminate.model_fields}
    top = {"method": space["method"], "seed": space["seed"], "metric": " and ".join(objectives)}
    return swept | top | pruning | fixed


def describe_spec(spec: dict[str, Any]) -> str:
    return "swept with " + ", ".join(f"{name} {value}" for name, value in sorted(spec.items()))
