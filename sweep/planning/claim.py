"""Takes possession of a sweep's folder, and records there which sweep it holds."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import yaml

from ssl_lib.io.digests import digest_bytes
from sweep.planning.plan import Plan
from sweep.planning.resuming import check_same_sweep
from sweep.records.backups import write_json_with_backup, write_with_backup
from sweep.records.cache_users import using_cache
from sweep.records.defaults import write_defaults
from sweep.records.folder import FORMAT, OWN_METHODS, PACKAGES, PRIORS, SPACE, stored_space
from sweep.records.lock import exclusive_lock
from sweep.records.lost import describe_lost, summarize_lost
from sweep.records.priors import read_priors
from sweep.records.progress import showing_progress
from sweep.records.repair import repair
from sweep.records.trials import load_records
from sweep.space.loading import RECORDED
from sweep.terminal import say


@contextmanager
def claim_folder(plan: Plan) -> Iterator[str]:
    """Holds the folder for this plan, and yields the id that the sweep keeps for life."""
    out = plan.out
    stored_space(out)  # refuses a stranger's folder before even a lock is left in it
    with exclusive_lock(out), using_cache(plan.data.cache, out):
        out.remove_partials()
        # Another sweep may be writing the newer ones.
        plan.data.cache.remove_partials(older_than=24 * 3600)
        stored = stored_space(out)
        growth = check_same_sweep(plan, may_grow=True)
        repair(out)
        if growth:
            growth.apply(out)
            stored = None if growth.epochs_before else stored  # W&B needs new runs
        recorded: dict[str, Any] = {
            "format": FORMAT,
            "id": stored[RECORDED]["id"] if stored else uuid.uuid4().hex[:8],
            "data": plan.fingerprint,
            "cache": plan.given_cache,
            "depth_revision": plan.data.depth_revision,
            "given": sorted(plan.space.fixed.keys() - plan.space.defaulted),
            "versions": {name: version(name) for name in PACKAGES},
        }
        if stored and out.has("trials") and stored[RECORDED]["versions"] != recorded["versions"]:
            recorded |= {
                "versions": stored[RECORDED]["versions"],
                "latest_versions": recorded["versions"],
            }
        document = plan.space.as_yaml() | {RECORDED: recorded}
        text = yaml.safe_dump(document, sort_keys=False, allow_unicode=True)
        write_with_backup(out, SPACE, text.encode())
        write_defaults(out, plan.space)
        if (priors := read_priors(plan.space.strategy.prior_runs or (), out)) or out.has(PRIORS):
            write_json_with_backup(out, PRIORS, priors)
        backbones = {config.model.architecture.source for config in plan.space.all_configs}
        for source in backbones | {code.source for code in plan.space.methods.values()}:
            if source:
                (out / OWN_METHODS).write(f"{digest_bytes(source)}.py", source)
        for text in describe_lost(summarize_lost(out, load_records(out), plan.metric), plan.metric):
            say("Lost", text, "bold red")
        with showing_progress(out):
            yield recorded["id"]
