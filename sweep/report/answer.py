"""The answer in words: which settings won, by how much, how sure that is, and what to type."""

import json
import os
import shlex
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from ssl_lib.caches.catalog import MAX_SELECTION
from ssl_lib.errors import some
from ssl_lib.evaluate.metrics.base import standard_error
from sweep.final.intervals import Estimate
from sweep.final.scores import Figure
from sweep.planning.data_briefing import describe_leaks
from sweep.records.trials import Record
from sweep.report.stored import StoredSweep
from sweep.space.loading import RECORDED
from sweep.terminal import count, show_params


@dataclass(frozen=True)
class Answer:
    headline: str
    findings: list[str]
    cautions: list[str]
    command: str | None = None


def points(value: float) -> str:
    return f"{round(100 * value, 1) + 0:+.1f}".replace("-", "−")


def span(estimate: Estimate) -> str:
    assert estimate.low is not None and estimate.high is not None
    return f"{points(estimate.low)} to {points(estimate.high)}"


def verdict(gain: Estimate) -> str:
    if gain.low is None:
        return "no interval"
    return {1: "better", -1: "worse", 0: "cannot tell apart"}[gain.sign]


def answer_of(sweep: StoredSweep) -> Answer:
    best, decision = sweep.best, sweep.decision
    if sweep.is_comparison and decision:
        headline = f"Take {sweep.title_of(decision['use'])}"
        return Answer(headline, against_references(sweep), cautions_of(sweep))
    if best is None:
        return Answer("No trial has finished, so there is no answer.", [], cautions_of(sweep))
    settings = show_params(best.shown_params) or "the one configuration"
    headline = f"Best{'' if sweep.is_complete else ' so far'}: {settings}"
    findings = (confirmed if best.trial in sweep.evaluated else unconfirmed)(sweep, best)
    if decision["use"] != best.trial or decision["verdict"] == "worse":
        rival = sweep.title_of(decision["versus"])
        is_taken = decision["use"] != best.trial
        headline = f"Take {rival}: no trial has beaten it" if is_taken else f"Worse than {rival}"
        findings += [f"Its settings are {settings}."] * bool(best.shown_params)
    command = command_line(sweep, "train", sweep.out.path_of("space.yaml"), best.shown_params)
    return Answer(headline, against_references(sweep) + findings, cautions_of(sweep), command)


def against_references(sweep: StoredSweep) -> list[str]:
    if not (decision := sweep.decision)["versus"]:
        return []
    subject, rival = (sweep.title_of(decision[key]) for key in ("trial", "versus"))
    figure = Figure(decision["metric"])
    ours, theirs = (fmean(sweep.scores.values(decision[x], figure)) for x in ("trial", "versus"))
    gain = Estimate(decision["gain"], decision["low"], decision["high"])
    relation = {1: "is better than", -1: "is worse than", 0: "cannot be told from"}[gain.sign]
    role = "the runner-up" if sweep.is_comparison else "the best reference"
    seeds = len(sweep.scores.values(decision["trial"], figure))
    covers = "the test images and the seeds" if seeds > 1 else "the test images alone"
    findings = [
        f"{subject if sweep.is_comparison else subject.capitalize()} {relation} {rival}, {role} on "
        f"the selection split: {ours:.1%} against {theirs:.1%} on {sweep.label(figure)}, or "
        f"{points(gain.mean)} points (95% interval {span(gain)}, over {covers})."
    ]
    if gain.sign < 0 and sweep.is_comparison:
        findings.append("So the two splits disagree, and the choice is the selection split's.")
    if not gain.sign:
        findings.append(f"So the selection split decides, for {sweep.title_of(decision['use'])}.")
        if sweep.references[decision["versus"]]["kind"] in ("untrained", "majority"):
            findings[-1] = f"So {subject} has not been shown to have learnt anything."
    return findings


def unconfirmed(sweep: StoredSweep, best: Record) -> list[str]:
    metric, images = sweep.metric, min(sweep.data["selection"], MAX_SELECTION)
    text = f"Trial {best.trial} has {metric.name} {metric.show(best.value(metric))} on "
    text += count(images, "selection image")
    if metric.is_accuracy:
        text += f", with a standard error of up to {100 * standard_error(images):.1f} points"
    doubt = "It is not confirmed: that figure chose it, and is flattered by the choice."
    if sweep.data["classes"] and sweep.is_complete and best.trial not in sweep.candidates:
        command = command_line(sweep, "evaluate", sweep.out.path, {})
        doubt += f" For test figures, run: {command}"
    return [f"{text}.", doubt]


def confirmed(sweep: StoredSweep, best: Record) -> list[str]:
    figure, scores, candidate = sweep.headline, sweep.scores, sweep.candidates[best.trial]
    if (own := scores.of(best.trial, figure)) is None:
        return unconfirmed(sweep, best)
    seeds, row = len(scores.values(best.trial, figure)), sweep.images_behind(figure.benchmark)
    text = f"Trial {best.trial} scores {own.mean:.1%} on {sweep.label(figure)}, over "
    text += count(row["images"], f"{row['split']} image")
    if candidate["runs"][0]["fresh"]:
        text += f" and {count(seeds, 'fresh seed')}"
    if own.low is not None and own.high is not None:
        text += f" (95% interval {100 * own.low:.1f} to {100 * own.high:.1f})"
    searched = f"{sweep.metric.name} of {sweep.metric.show(best.value(sweep.metric))}"
    findings = [f"{text}. The search chose it by its {searched} on the selection split."]

    if not (baseline := candidate["versus"]):
        if not sweep.references:
            findings.append("The space has no baseline, so there is no gain to report.")
    elif gain := scores.gain(best.trial, baseline, figure):
        against = f"Against the baseline ({sweep.settings_of(baseline)}) that is "
        against += f"{points(gain.mean)} points"
        findings.append(
            against + (f" (95% interval {span(gain)})." if gain.low is not None else ".")
        )
        if candidate["runs"] == sweep.candidates[baseline]["runs"]:
            findings[-1] = "The best settings are the baseline's own."
        else:
            findings.append(conclusion(gain, min(seeds, len(scores.values(baseline, figure)))))
    else:
        findings.append("The baseline has no figure yet, so there is no gain to report.")

    return findings + against_rivals(sweep, best.trial)


def against_rivals(sweep: StoredSweep, best: str) -> list[str]:
    rivals: dict[str, list[str]] = defaultdict(list)
    for name in sweep.finalists:
        if name != best and (gain := sweep.scores.gain(best, name, sweep.headline)):
            rivals[verdict(gain)].append(name)
    wordings = {
        "worse": "On this figure it is beaten by {}.",
        "cannot tell apart": "The data cannot tell it from {}.",
        "no interval": "Its difference from {} is untested, as that needs seeds that vary.",
    }
    return [
        wording.format(f"{'trials' if len(names) > 1 else 'trial'} {some(names, 8)}")
        for kind, wording in wordings.items()
        if (names := rivals[kind])
    ]


def conclusion(gain: Estimate, seeds: int) -> str:
    if gain.sign:
        return f"It is {verdict(gain)} than the baseline, and the 95% interval excludes 0."
    if gain.low is not None:
        return "The data cannot tell it from the baseline: the interval includes 0."
    cause = (
        "one seed gives no interval"
        if seeds < 2
        else "the seeds all score alike, so there is no interval"
    )
    return f"The data cannot tell it from the baseline: {cause}."


def cautions_of(sweep: StoredSweep) -> list[str]:
    cautions = []
    if not sweep.is_complete:
        cautions.append("This sweep has not finished, and its answer may change.")
    if sweep.data and not sweep.data["test"]:
        cautions.append(
            "eval.protocol is paper: the images that give the final figures also chose the trials, "
            "the epochs and the probes' rates, which flatters those figures."
        )
    cautions += [f"The data has {text}" for text in describe_leaks(sweep.data or {})]
    for name, candidate in sweep.candidates.items():
        for status in "diverged", "failed", "unfinished":
            if lost := sum(run["status"] == status for run in candidate["runs"]):
                state = "not finished" if status == "unfinished" else status
                cautions.append(
                    f"Of the {count(len(candidate['runs']), 'seed')} of {sweep.title_of(name)}, "
                    f"{lost} {'has' if lost == 1 else 'have'} {state}. Its means are of the seeds "
                    "that have figures."
                )
        for task in sweep.transfers:
            if lost := sum(x["transfer"][task]["status"] == "diverged" for x in candidate["runs"]):
                cautions.append(
                    f"Fine-tuning {sweep.title_of(name)} for {task} diverged with "
                    f"{count(lost, 'seed')}. Its means are of the seeds that have figures."
                )
    runs = {name: each["runs"] for name, each in sweep.candidates.items()}
    for name, own in (runs | {name: [each] for name, each in sweep.references.items()}).items():
        if any(run.get("probe_converged") is False for run in own):
            cautions.append(f"The convex probe of {sweep.title_of(name)} has not converged.")
    if sweep.evaluated and sweep.metric.needs_corruptions and sweep.headline.benchmark == "clean":
        cautions.append(
            "The search was for robustness, but no corruption of ImageNet-C that it was not tuned "
            "on has been evaluated, so the answer rests on clean images."
        )
    if len({row["images"] for row in sweep.rows if row["benchmark"] == "clean"}) > 1:
        cautions.append("The settings compared here are tested on different images.")
    if any(row["depth"] == "given" and row["corruption"] for row in sweep.rows):
        cautions.append(
            "Depth is given, not estimated: a corrupted image keeps its clean original's map, "
            "which flatters the robustness of encoders with a depth channel."
        )
    return cautions


def command_line(sweep: StoredSweep, verb: str, path: str, settings: dict[str, Any]) -> str:
    words = ["ssl-sweep", verb, from_here(path)]
    if (cache := sweep.space[RECORDED].get("cache")) and verb == "train":
        words += ["--cache", from_here(cache)]
    for name, value in settings.items():
        words += ["--set", f"{name}={json.dumps(value, ensure_ascii=False)}"]
    return shlex.join(words)


def from_here(path: str) -> str:
    return (
        os.path.join(".", os.path.relpath(path)) if Path(path).is_relative_to(Path.cwd()) else path
    )
