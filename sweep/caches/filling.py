"""Brings the caches up to date with a plan's data, and counts what that took."""

from collections.abc import Iterable

from ssl_lib.caches.catalog import Need
from ssl_lib.caches.needs import Listed
from sweep import terminal
from sweep.plan import Plan
from sweep.resources import Node

Counts = dict[str, dict[str, int]]  # stage → computed and reused


class Filler:
    def __init__(self, plan: Plan, nodes: list[Node]) -> None:
        self.plan, self.nodes, self.listed = plan, nodes, Listed()
        self.counts: Counts = {}

    def __call__(self, needs: Iterable[Need]) -> None:
        from sweep.caches.pipelines import build

        touched = {}
        for stage, items in self.listed.new(needs):
            self.plan.save_hashes()
            name = stage.shards.stage
            if missing := stage.missing(items):
                terminal.follow(name, build(stage, missing, self.nodes), len(missing))
            computed, errors = {item.key for item in missing}, stage.errors()
            for item in items:
                if item.key not in errors:
                    touched[name] = self.counts.setdefault(name, {"computed": 0, "reused": 0})
                    touched[name]["computed" if item.key in computed else "reused"] += 1
        if touched:
            stages = (
                f"{k}: {n['computed']:,} computed, {n['reused']:,} reused"
                for k, n in touched.items()
            )
            terminal.say("Caches", f"{'; '.join(stages)} ({self.plan.cache})")
