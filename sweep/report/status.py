"""Where a sweep stands, from its folder alone. It takes no lock, and never loads torch."""

import time
from collections import Counter
from typing import Any

from ssl_lib.io.storage import Folder
from ssl_lib.registry import METRICS
from sweep.records.backups import if_whole
from sweep.records.folder import FINALISTS, SUMMARY, opened_space, read_json, search_has_ended
from sweep.records.lost import describe_lost, summarize_lost
from sweep.records.progress import read_progress
from sweep.records.ranking import ranked
from sweep.records.trials import UNFINISHED, Record, load_records, read_record
from sweep.report.time_left import seconds_left
from sweep.search.promotion import length_of
from sweep.space.strategy import EarlyTerminate, Objective
from sweep.terminal import count, say, show_params

Status = dict[str, Any]  # as docs/monitoring.md describes it
MOST_SHOWN = 16  # trials
STATES = {
    "stopped": "stopped without a word: its command was killed, or its machine was lost",
    "interrupted": "interrupted",
    "failed": "failed",
    "cached": "cached: no trial has run yet",
    "complete": "complete",
}


def sweep_status(out: Folder) -> Status:
    space, progress, records = opened_space(out), read_progress(out), load_records(out)
    summary = if_whole(read_json, out, SUMMARY) or {}
    objective = space["metric"][0] if isinstance(space["metric"], list) else space["metric"]
    metric = Objective(**objective).metric(summary.get("metric", "knn_top1"))
    state = state_of(progress, summary)
    if state == "complete" and not (records or out.has(FINALISTS)):
        state = "cached"
    is_running, is_complete = state == "running", state == "complete"
    progress = {"trials": space.get("run_cap")} | progress

    fresh = {name: read_record(out / "confirm" / name) for name in (out / "confirm").names()}
    final_runs = {f"confirm/{name}": record for name, record in fresh.items() if record}
    has_searched = (
        bool(summary) and search_has_ended(out, summary) and progress.get("phase") != "searching"
    )
    pruning = EarlyTerminate(**space["early_terminate"] or {})
    left = seconds_left(records, [*final_runs.values()], pruning, progress, has_searched)
    if "ends_at" in progress:
        budget = max(0, progress["ends_at"] - progress["updated"])
        left = min(left, budget) if left is not None and progress["trials"] else budget

    def status_of(name: str, record: Record) -> str:
        if record.status not in UNFINISHED:
            return "paused" if record.is_paused else record.status
        if not is_running:
            return "interrupted"
        has_process = name in progress.get("working", [name]) and record.status == "running"
        return "running" if has_process else "waiting"

    def described(name: str, record: Record) -> dict[str, Any]:
        return {
            "trial": name,
            "status": status_of(name, record),
            "epoch": record.epochs,
            "epochs": length_of(record),
            "value": record.value(metric),
            "params": record.shown_params,
            "reason": record.reason,
        }

    best = next(iter(ranked(records, metric)), None)
    return {
        "name": space["name"],
        "state": state,
        "phase": phase_of(progress) if is_running else None,
        "host": progress.get("host"),
        "pid": progress.get("pid"),
        "updated": progress.get("updated"),
        "caching": progress.get("caching") if is_running else None,
        "waiting": progress.get("waiting") if is_running else None,
        "error": progress.get("error"),
        "seconds_left": 0 if is_complete else left,
        "metric": metric.name,
        "run_cap": progress["trials"],
        "trials": [described(record.trial, record) for record in records],
        "final_runs": [described(*each) for each in final_runs.items()],
        "lost": describe_lost(summarize_lost(out, records, metric), metric),
        "best": best and best.trial,
        "answer": (summary.get("answer") or {}).get("headline") if is_complete else None,
    }


def state_of(progress: dict[str, Any], summary: dict[str, Any]) -> str:
    if progress.get("is_running"):
        return "running"
    if not progress.get("has_ended", True) or summary.get("status") == "running":
        return "stopped"
    if progress.get("error") and summary.get("status") != "interrupted":
        return "failed"
    if progress.get("was_interrupted"):
        return "interrupted"
    return summary.get("status", "complete" if progress else "stopped")


def phase_of(progress: dict[str, Any]) -> str:
    return "caching" if progress.get("caching") else progress["phase"]


def print_status(status: Status) -> None:
    if status["state"] == "running":
        where = f"{status['phase']}, as process {status['pid']} on {status['host']}"
        say("Sweep", f"{status['name']}: {where}", "bold cyan")
    else:
        ago = f", {duration(time.time() - status['updated'])} ago" if status["updated"] else ""
        state, _, why = STATES[status["state"]].partition(": ")
        say("Sweep", f"{status['name']}: {state}{ago}" + f"; {why}" * bool(why))
    for label, style in ("Waiting", "bold yellow"), ("Error", "bold red"):
        for number, line in enumerate((status[label.lower()] or "").splitlines()):
            say(label * (not number), line, style)
    if caching := status["caching"]:
        done, total = caching["done"], caching["total"]
        left = f", about {duration(caching['seconds'] * (total / done - 1))} to go" if done else ""
        say("Caching", f"{caching['stage']}: {done:,} of {total:,}{left}")
    print_trials(status)
    for text in status["lost"]:
        say("Lost", text, "bold red")
    if status["answer"]:
        say("Answer", status["answer"], "bold green")
    if status["state"] not in ("complete", "cached"):
        say("Time left", time_left(status))


def print_trials(status: Status) -> None:
    metric, trials = METRICS[status["metric"]], status["trials"]

    def line(trial: dict[str, Any]) -> str:
        value = "" if trial["value"] is None else f"{metric.name} {metric.show(trial['value'])}"
        at = f"{trial['status']} at epoch {trial['epoch']} of {trial['epochs']}"
        text = ", ".join(filter(None, [at, value, show_params(trial["params"])]))
        return f"{trial['trial']} {text}" + f": {trial['reason']}" * bool(trial["reason"])

    for label, runs in ("Trials", trials), ("New seeds", status["final_runs"]):
        tally = Counter(run["status"] for run in runs)
        cap = f" of {status['run_cap']:,}" if status["run_cap"] and runs is trials else ""
        if runs:
            say(label, f"{len(runs):,}{cap}: " + ", ".join(f"{n} {x}" for x, n in tally.items()))
        unfinished = [x for x in runs if x["status"] in ("running", "waiting", "interrupted")]
        notable = unfinished + [run for run in runs if run["status"] == "failed"]
        for run in notable[:MOST_SHOWN]:
            say("", line(run))
        if notable[MOST_SHOWN:]:
            say("", f"and {len(notable) - MOST_SHOWN} more; --json lists them all")
    for best in (trial for trial in trials if trial["trial"] == status["best"]):
        say("Best", line(best))


def time_left(status: Status) -> str:
    if status["seconds_left"] is None:
        return "not known until a trial has finished an epoch"
    if status["state"] != "running":
        return f"about {duration(status['seconds_left'])}, once the same command carries on"
    if not status["seconds_left"]:
        return "only the final tests and the report"
    return f"about {duration(status['seconds_left'])}, and then the final tests"


def duration(seconds: float) -> str:
    hours, minutes = divmod(round(seconds / 60), 60)
    if hours >= 48:
        return f"{count(hours // 24, 'day')} {hours % 24} h"
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"
