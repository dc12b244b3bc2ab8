"""The tables of the final evaluation. Each function gives none if it has nothing to show."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

from ssl_lib.config.corruptions import BENCHMARKS, MEMBERS
from ssl_lib.evaluate.metrics.base import standard_error
from sweep.final.names import REFERENCE
from sweep.final.scores import MEANS, Figure
from sweep.report.estimates import about_gains, about_means, difference, percent, verdict
from sweep.report.formats import Table
from sweep.report.stored import TUNED, StoredSweep
from sweep.terminal import count

MAX_COLUMNS = 8
MORE_FIGURES = "are widened for their own number too."
ORIGINS = {True: "the official ones", False: "generated, not the official ones"}


def tuned_note(sweep: StoredSweep) -> str:
    return f" {TUNED} Includes corruptions that the search was tuned on." * sweep.tunes_robustness


def best_against_baseline(sweep: StoredSweep) -> list[Table]:
    if not sweep.best or (best := sweep.best.trial) not in sweep.evaluated:
        return []
    scores, baseline = sweep.scores, sweep.comparisons.baseline
    if sweep.references and not baseline:  # the table of encoders says it all
        return []
    figures = {sweep.label(figure): figure for figure in sweep.main_figures}
    if scores.values(best, blind := Figure(without_depth=True)):
        figures[f"{sweep.label(blind)}, depth set to 0"] = blind
    own = [scores.of(best, figure) for figure in figures.values()]
    columns = {"": [*figures, "Seeds"], f"Trial {best}": [*map(percent, own), sweep.seeds_of(best)]}
    notes = [about_means(sweep, own)]
    if baseline:
        theirs = [scores.of(baseline, scores.as_rival(baseline, x)) for x in figures.values()]
        gains = [sweep.comparisons.gain(best, baseline, figure) for figure in figures.values()]
        columns["Baseline"] = [*map(percent, theirs), sweep.seeds_of(baseline)]
        columns |= {"Gain": [*map(difference, gains), ""], "Verdict": [*map(verdict, gains), ""]}
        notes.append(about_gains(sweep, gains))
        notes += [f"Figures other than {sweep.label(sweep.headline)} {MORE_FIGURES}"] * bool(
            scores.samples
        )
    rows = [[*row] for row in zip(*columns.values(), strict=True)]
    title = "Against the baseline" if baseline else "The best settings"
    return [Table(title, [*columns], rows, " ".join([*notes, images_note(sweep)]))]


def images_note(sweep: StoredSweep) -> str:
    parts = []
    for benchmark, title in ({"clean": "Clean"} | BENCHMARKS).items():
        if any(row["benchmark"] == benchmark for row in sweep.rows):
            row = sweep.images_behind(benchmark)
            origin = ORIGINS[bool(row["official"])] if benchmark in BENCHMARKS else row["split"]
            images, error = count(row["images"], "image"), 100 * standard_error(row["images"])
            if sweep.scores.samples:
                parts.append(f"{title}: {images} ({origin})")
            else:
                parts.append(f"{title}: up to {error:.1f} points, with {images} ({origin})")
    note = "The intervals do not include the standard error that comes from the sample of images. "
    note = note * (not sweep.scores.samples) + f"{'. '.join(parts)}."
    if len(parts) > 1:
        note += f" Corruptions are scored by linear top-1.{tuned_note(sweep)}"
    return note


def by_candidate(
    sweep: StoredSweep,
    title: str,
    figures: dict[str, Figure],
    note: str,
    others: Iterable[str] = (),
) -> list[Table]:
    scores, names = sweep.scores, [*sweep.evaluated, *others]
    names = [name for name in names if any(scores.values(name, f) for f in figures.values())]
    estimates = {name: [scores.of(name, each) for each in figures.values()] for name in names}
    rows = [
        [
            name.removeprefix(REFERENCE),
            sweep.settings_of(name),
            sweep.seeds_of(name),
            *map(percent, own),
        ]
        for name, own in estimates.items()
    ]
    note = f"{about_means(sweep, chain(*estimates.values()))} {note}"
    return [Table(title, ["Trial", "Settings", "Seeds", *figures], rows, note, 2)] if rows else []


def finalists(sweep: StoredSweep) -> list[Table]:
    figures = {sweep.label(figure): figure for figure in sweep.main_figures}
    note = f"The order is the search's. {images_note(sweep)}"
    blind = {label: replace(figure, without_depth=True) for label, figure in figures.items()}
    return [
        *by_candidate(sweep, "Finalists", figures, note),
        *differences(sweep),
        *by_candidate(
            sweep, "With depth set to 0", blind, "The same encoders and probes, shown no depth."
        ),
    ]


def differences(sweep: StoredSweep) -> list[Table]:
    if len(sweep.finalists) < 2:
        return []
    gains = {pair: sweep.comparisons.gain(*pair) for pair in sweep.comparisons.pairs}
    rows = [
        [name, rival.removeprefix(REFERENCE), difference(gain), verdict(gain)]
        for (name, rival), gain in gains.items()
        if gain
    ]
    title, note = (
        f"Differences in {sweep.label(sweep.headline)}",
        about_gains(sweep, gains.values()),
    )
    return [Table(title, ["Trial", "Against", "Difference", "Verdict"], rows, note, 2)]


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
        note = f"Linear top-1 on {count(row['images'], 'image')} a set, {origin}. "
        note += about_means(sweep, (scores.of(x, Figure("top1", benchmark, "all")) for x in names))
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
