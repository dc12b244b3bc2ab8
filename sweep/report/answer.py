"""The answer in words: which encoder to take, against what, by how much, and how sure that is."""

import json
import os
import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from ssl_lib.caches.catalog import MAX_SELECTION
from ssl_lib.errors import some
from ssl_lib.evaluate.metrics.base import standard_error
from sweep.final.intervals import Estimate
from sweep.final.names import MAJORITY_CLASS, UNTRAINED_NETWORK
from sweep.records.folder import SPACE, space_folder
from sweep.records.trials import Record
from sweep.report.cautions import cautions_of
from sweep.report.estimates import about_gains, difference, points, span, verdict
from sweep.report.formats import as_markdown
from sweep.report.stored import StoredSweep
from sweep.space.loading import RECORDED
from sweep.terminal import count, show_params

RELATIONS = {1: "is better than", -1: "is worse than", 0: "cannot be told from"}


@dataclass(frozen=True)
class Answer:
    headline: str
    findings: list[str]
    cautions: list[str]
    command: str | None = None


def answer_of(sweep: StoredSweep) -> Answer:
    best, cautions = sweep.best, cautions_of(sweep)
    if not sweep.decision:
        return Answer("No trial has finished, so there is no answer.", [], cautions)
    space = space_folder(sweep.out).path_of(SPACE)
    command = command_line(sweep, "train", space, best.shown_params) if best else None
    if best and best.trial != sweep.comparisons.subject:
        settings = show_params(best.shown_params) or f"trial {best.trial}"
        headline = f"{'Untested, but ahead' if sweep.is_complete else 'Best so far'}: {settings}"
        return Answer(headline, untested(sweep, best), cautions, command)
    subject = sweep.decision["trial"]
    return Answer(headline_of(sweep, subject), [*findings_of(sweep, subject)], cautions, command)


def answer_in_markdown(answer: Answer) -> str:
    lines = "".join(f"\n- {as_markdown(text)}" for text in (*answer.findings, *answer.cautions))
    return f"**{as_markdown(answer.headline)}**\n{lines}"


def capital(sweep: StoredSweep, name: str) -> str:
    """Its title at the start of a sentence. A model's name keeps its spelling."""
    title = sweep.title_of(name)
    return title if name.endswith(f":{title}") else title[0].upper() + title[1:]


def headline_of(sweep: StoredSweep, subject: str) -> str:
    comparisons, use = sweep.comparisons, sweep.decision["use"]
    title, start = sweep.title_of, capital(sweep, subject)
    if comparisons.beats_majority(subject) is False:
        text = f"{start} is no better than the majority class"
        if comparisons.beats_majority(use) and use != UNTRAINED_NETWORK:
            return f"{text}: take {title(use)}"
        gain = sweep.scores.gain(subject, MAJORITY_CLASS, sweep.headline)
        return text + ", as far as this test can tell" * bool(gain and gain.mean > 0)

    by_sign = defaultdict(list)
    for rival in comparisons.rivals:
        if gain := comparisons.gain(subject, rival):
            by_sign[gain.sign].append(title(rival))
    won, tied, lost = (" and ".join(by_sign[sign]) for sign in (1, 0, -1))
    if use == UNTRAINED_NETWORK:
        return f"Training has not paid: {title(subject)} is worse than {title(use)}"
    if use != subject:
        outcome = "is worse" if title(use) in by_sign[-1] else "has not beaten it"
        return f"Take {title(use)}: the best trial {outcome}"
    if lost:
        return f"No clear winner: {title(subject)} lost the test to {lost}"
    if tied:
        beaten = f"beats {won}, but " * bool(won)
        return f"No clear winner: {title(subject)} {beaten}cannot be told from {tied}"
    return (
        f"Take {title(subject)}: it beats {won}" if won else f"{start} has nothing to compare with"
    )


def findings_of(sweep: StoredSweep, subject: str) -> Iterator[str]:
    comparisons = sweep.comparisons
    yield what_to_take(sweep, subject)
    yield own_figure(sweep, subject)
    gains = {x: gain for x in comparisons.rivals if (gain := comparisons.gain(subject, x))}
    yield from (against(sweep, rival, gain) for rival, gain in gains.items())
    if comparisons.beats_majority(subject) is False and MAJORITY_CLASS not in gains:
        lead = difference(sweep.scores.gain(subject, MAJORITY_CLASS, sweep.headline))
        guessing = f"Always guessing the commonest class scores {score_of(sweep, MAJORITY_CLASS)}"
        yield f"{guessing}. {capital(sweep, subject)} differs from that by {lead} points."
    yield from on_baseline(sweep, subject)
    yield from against_finalists(sweep, subject)
    if gains:
        yield about_gains(sweep, gains.values())
        yield from on_doubt(sweep, subject, gains)


def what_to_take(sweep: StoredSweep, subject: str) -> str:
    use, comparisons = sweep.decision["use"], sweep.comparisons
    title = sweep.title_of(use)
    if use in sweep.candidates and sweep.candidates[use]["params"]:
        title += f" ({sweep.settings_of(use)})"
    if use == UNTRAINED_NETWORK:
        return f"{capital(sweep, subject)} is not worth taking, since {title} does better."
    if comparisons.beats_majority(use) is False:
        return f"Do not rely on any of these encoders yet. If you need one now, take {title}."
    signs = [gain.sign for x in comparisons.rivals if (gain := comparisons.gain(subject, x))]
    if use == subject and min(signs, default=1) < 1:
        reason = "the search chose" if sweep.best else "leads the downloads on the selection split"
        return f"Take {title}, which {reason}."
    if use != subject and (gain := comparisons.gain(subject, use)) and not gain.sign:
        return f"Take {title}, which needs no training and leads on the selection split."
    return f"Take {title}."


def score_of(sweep: StoredSweep, name: str) -> str:
    return f"{fmean(sweep.scores.values(name, sweep.headline)):.1%}"


def own_figure(sweep: StoredSweep, name: str) -> str:
    figure, text = sweep.headline, capital(sweep, name)
    own, row = sweep.scores.of(name, figure), sweep.images_behind(figure.benchmark)
    if name != sweep.decision["use"] and sweep.candidates[name]["params"]:
        text += f" ({sweep.settings_of(name)})"
    text += f" scores {score_of(sweep, name)} on {sweep.label(figure)}"
    own = own and own.within(0, 1)
    if own and own.low is not None and own.high is not None:
        text += f" (95% interval {100 * own.low:.1f} to {100 * own.high:.1f})"
    text += f", over {count(row['images'], row['split'] + ' image')}"
    if name in sweep.candidates and sweep.candidates[name]["runs"][0]["fresh"]:
        text += f" and {count(len(sweep.scores.values(name, figure)), 'fresh seed')}"
    return f"{text}."


def against(sweep: StoredSweep, rival: str, gain: Estimate) -> str:
    comparisons, title = sweep.comparisons, sweep.title_of(rival)
    if rival == comparisons.baseline:
        title += f" ({sweep.settings_of(rival)})"
    elif [rival] == comparisons.references[:1]:
        role = "the best other" if sweep.is_comparison else "the best reference"
        title += f", {role} on the selection split"
    interval = "" if gain.low is None else f" ({span(gain)})"
    text = f"It {RELATIONS[gain.sign]} {title}, which scores {score_of(sweep, rival)}: "
    text += f"{points(gain.mean)} points{interval}."
    if rival != comparisons.start:
        return text
    began = "" if rival == UNTRAINED_NETWORK else " Training began from those weights."
    effect = {1: "has helped", -1: "has done harm", 0: "has not been shown to help"}[gain.sign]
    return f"{text}{began} So training {effect}."


def on_baseline(sweep: StoredSweep, subject: str) -> Iterator[str]:
    if subject not in sweep.candidates or sweep.comparisons.baseline:
        return
    if not (baseline := sweep.candidates[subject]["versus"]):
        if not sweep.references:
            yield "The space has no baseline, so there is no gain to report."
    elif sweep.comparisons.are_the_same(subject, baseline):
        yield "The best settings are the baseline's own."
    else:
        yield "The baseline has no figure yet, so there is no gain to report."


def against_finalists(sweep: StoredSweep, best: str) -> Iterator[str]:
    rivals: dict[str, list[str]] = defaultdict(list)
    for name, other in sweep.comparisons.pairs:
        if name == best and other in sweep.finalists:
            rivals[verdict(sweep.comparisons.gain(best, other))].append(other)
    wordings = {
        "better": "It is better than {}.",
        "worse": "It is worse than {}, though it led on the selection split.",
        "cannot tell apart": "It cannot be told from {}.",
        "no interval": "Its difference from {} has no interval.",
    }
    for kind, wording in wordings.items():
        if names := rivals[kind]:
            yield wording.format(f"{'trials' if len(names) > 1 else 'trial'} {some(names, 8)}")


def on_doubt(sweep: StoredSweep, subject: str, gains: dict[str, Estimate]) -> Iterator[str]:
    """What the intervals leave out, and what would settle the first comparison that is unclear."""
    is_trained = subject in sweep.candidates and sweep.candidates[subject].get("start", True)
    seeds = len(sweep.scores.values(subject, sweep.headline))
    if is_trained and seeds == 1 and any(gain.over_images for gain in gains.values()):
        yield "That is one training run, and another seed may differ. eval.seeds adds more."
    for rival, gain in [each for each in gains.items() if not each[1].sign][:1]:
        if gain.detectable is None:
            yield f"There is no interval, since {why_no_interval(sweep, seeds)}."
            continue
        images = f"test {'groups' if sweep.data.get('groups') else 'images'}"
        advice = f"More {images} would help more than more seeds."
        if gain.seeds_limit:
            advice = f"More seeds (eval.seeds) would help more than more {images}."
        if not (gain.over_seeds and gain.over_images):
            advice = f"More {images if gain.over_images else 'seeds'} would narrow the interval."
        seen = f"a true gain would usually show only from about {100 * gain.detectable:.1f} points"
        seen = seen if gain.detectable < 1 else "no gain could have shown"
        yield f"Against {sweep.title_of(rival)}, {seen}. {advice}"


def why_no_interval(sweep: StoredSweep, seeds: int) -> str:
    if sweep.scores.samples:
        return "the test images are all of one group"
    return "there is only one seed" if seeds < 2 else "the seeds all score alike"


def untested(sweep: StoredSweep, best: Record) -> list[str]:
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
