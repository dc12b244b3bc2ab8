"""The tables of the final evaluation. Each function gives none if it has nothing to show."""

from dataclasses import replace

from ssl_lib.config.corruptions import BENCHMARKS, MEMBERS
from ssl_lib.evaluate.metrics.base import standard_error
from sweep.final.intervals import Estimate
from sweep.final.references import REFERENCE
from sweep.final.scores import MEANS, Figure
from sweep.report.answer import points, span, verdict
from sweep.report.formats import Table
from sweep.report.stored import TUNED, StoredSweep
from sweep.terminal import count

MAX_COLUMNS = 8
ORIGINS = {True: "the official ones", False: "generated, not the official ones"}
ABOUT_INTERVALS = "In percent: the mean over seeds and, if they differ, ± half of its 95% interval."


def percent(estimate: Estimate | None) -> str:
    if estimate is None:
        return "–"
    half = "" if estimate.high is None else f" ± {100 * (estimate.high - estimate.mean):.1f}"
    return f"{100 * estimate.mean:.1f}{half}"


def difference(gain: Estimate | None) -> str:
    if gain is None:
        return "–"
    return points(gain.mean) + ("" if gain.low is None else f" ({span(gain)})")


def tuned_note(sweep: StoredSweep) -> str:
    return f" {TUNED} Includes corruptions that the search was tuned on." * sweep.tunes_robustness


def best_against_baseline(sweep: StoredSweep) -> list[Table]:
    if not sweep.best or (best := sweep.best.trial) not in sweep.evaluated:
        return []
    scores, baseline, rows = sweep.scores, sweep.candidates[best]["versus"], []
    figures = {sweep.label(figure): figure for figure in sweep.main_figures}
    if scores.values(best, blind := Figure(without_depth=True)):
        figures[f"{sweep.label(blind)}, depth set to 0"] = blind
    for label, figure in figures.items():
        rows.append([label, percent(scores.of(best, figure))])
        if baseline:
            gain = scores.gain(best, baseline, figure)
            theirs = scores.of(baseline, scores.as_rival(baseline, figure))
            rows[-1] += [percent(theirs), difference(gain), verdict(gain) if gain else "–"]
    headings = [
        "",
        f"Trial {best}",
        *(["Baseline", "Gain (95% interval)", "Verdict"] * bool(baseline)),
    ]
    rows.append(["Seeds", *map(sweep.seeds_of, filter(None, (best, baseline)))])
    rows[-1] += [""] * (len(headings) - len(rows[-1]))
    return [Table("The best settings", headings, rows, f"{ABOUT_INTERVALS} {images_note(sweep)}")]


def images_note(sweep: StoredSweep) -> str:
    parts = []
    for benchmark, title in ({"clean": "Clean"} | BENCHMARKS).items():
        if any(row["benchmark"] == benchmark for row in sweep.rows):
            row = sweep.images_behind(benchmark)
            origin = ORIGINS[bool(row["official"])] if benchmark in BENCHMARKS else row["split"]
            images, error = count(row["images"], "image"), 100 * standard_error(row["images"])
            parts.append(f"{title}: up to {error:.1f} points, with {images} ({origin})")
    note = "The intervals do not include the standard error that comes from the sample of images. "
    note += f"{'. '.join(parts)}."
    if len(parts) > 1:
        note += f" Corruptions are scored by linear top-1.{tuned_note(sweep)}"
    return note


def by_candidate(
    sweep: StoredSweep, title: str, figures: dict[str, Figure], note: str
) -> list[Table]:
    scores = sweep.scores
    names = [
        name for name in sweep.evaluated if any(scores.values(name, f) for f in figures.values())
    ]
    rows = [
        [
            name,
            sweep.settings_of(name),
            sweep.seeds_of(name),
            *(percent(scores.of(name, f)) for f in figures.values()),
        ]
        for name in names
    ]
    return (
        [Table(title, ["Trial", "Settings", "Seeds", *figures], rows, note, text_columns=2)]
        if rows
        else []
    )


def finalists(sweep: StoredSweep) -> list[Table]:
    figures = {sweep.label(figure): figure for figure in sweep.main_figures}
    note = f"{ABOUT_INTERVALS} The order is the search's. {images_note(sweep)}"
    blind = {label: replace(figure, without_depth=True) for label, figure in figures.items()}
    return [
        *by_candidate(sweep, "Finalists", figures, note),
        *differences(sweep),
        *by_candidate(
            sweep, "With depth set to 0", blind, "The same encoders and probes, shown no depth."
        ),
    ]


def differences(sweep: StoredSweep) -> list[Table]:
    trials, figure, rows = sweep.finalists, sweep.headline, []
    if len(trials) < 2:
        return []
    for name in trials:
        for rival in sweep.candidates[name]["versus"], trials[0]:
            if rival not in (None, name) and (gain := sweep.scores.gain(name, rival, figure)):
                rows.append([name, rival, difference(gain), verdict(gain)])
    note = (
        "In points, with Welch's 95% interval over the seeds. They are not corrected for their "
        "number: of twenty comparisons between equals, one is expected to come out as a difference."
    )
    headings = ["Trial", "Against", "Difference (95% interval)", "Verdict"]
    return [Table(f"Differences in {sweep.label(figure)}", headings, rows, note, text_columns=2)]


def robustness(sweep: StoredSweep) -> list[Table]:
    """For each benchmark, its groups' means and then each corruption, with a column for each
    candidate.
    """
    tables, scores, names = [], sweep.scores, shown_candidates(sweep)
    headings = [name.removeprefix(REFERENCE) for name in names]
    for benchmark, title in BENCHMARKS.items():
        if not any(row["benchmark"] == benchmark for row in sweep.rows):
            continue
        row = sweep.images_behind(benchmark)
        origin = ORIGINS[bool(row["official"])]
        note = f"Linear top-1 on {count(row['images'], 'image')} a set, {origin}. {ABOUT_INTERVALS}"
        if scores.severities != [1, 2, 3, 4, 5]:
            note += f" Only severities {', '.join(map(str, scores.severities))}."
        note += " A mean over fewer than the full set cannot be compared with published ones." * (
            not scores.is_complete(Figure("top1", benchmark, "all"))
        )
        if benchmark == "c":
            note += tuned_note(sweep)
        for what, groups in ("group", MEANS[benchmark]), ("corruption", MEMBERS[benchmark]):
            figures = filter(scores.has, (Figure("top1", benchmark, group) for group in groups))
            rows = [
                [
                    sweep.label(f, in_brief=True),
                    *(percent(scores.of(name, f)) for name in names),
                ]
                for f in figures
            ]
            rows.append(["Depth", *(scores.depth(name) or "" for name in names)])
            rows.append(["Seeds", *map(sweep.seeds_of, names)])
            tables.append(Table(f"{title} by {what}", [what.title(), *headings], rows, note))
    return tables


def shown_candidates(sweep: StoredSweep) -> list[str]:
    """As many as a chart or a table's columns can hold: the best, each followed by its baseline,
    and then the references.
    """
    pairs = ((name, sweep.candidates[name]["versus"]) for name in sweep.evaluated)
    ordered = dict.fromkeys(name for pair in pairs for name in pair if name in sweep.evaluated)
    references = (name for name, each in sweep.references.items() if each["kind"] != "majority")
    return [*ordered, *references][:MAX_COLUMNS]
