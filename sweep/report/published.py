"""A study's published table, with this sweep's figures beside it."""

import re
from dataclasses import dataclass, replace
from typing import Any

from sweep.final.intervals import Estimate
from sweep.final.names import REFERENCE
from sweep.final.scores import Figure
from sweep.planning.published import NEEDS_SEEDS, describe_departures
from sweep.report.estimates import about_means, percent
from sweep.report.formats import Table
from sweep.report.stored import StoredSweep


@dataclass(frozen=True)
class Column:
    title: str
    figure: Figure | None = None  # without one, it is a trial's own metric, and gets no verdict
    data: str = ""  # a pattern for the title of the data that the study fine-tuned on


COLUMNS = {
    "knn_top1": Column("kNN", Figure("knn_top1")),
    "top1": Column("Top-1", Figure("top1")),
    "imagenet_c": Column("ImageNet-C", Figure("top1", "c", "all")),
    "imagenet_3dcc": Column("3DCC", Figure("top1", "3dcc", "all")),
    "invariance": Column("Invariance"),
    "diversity": Column("Diversity"),
    "voc_ap": Column("VOC AP", Figure("ap", "detect"), "VOC2007 .*VOC2012 .* VOC2007 test"),
    "coco_box_ap": Column("COCO box AP", Figure("box_ap", "instance"), "COCO .*2017.*"),
    "ade20k_miou": Column("ADE20K mIoU", Figure("miou", "semantic"), "ADE20K .*"),
}
AGREES, NO_VERDICT, NO_RESULT = "agrees", "no verdict", "no result"
MISSES = ("higher", "lower")
MEANING = (
    "A row agrees if each published figure lies within our interval. The published ones have no "
    "intervals and may be single runs, so a small miss may be chance."
)


class PublishedTable:
    def __init__(self, sweep: StoredSweep) -> None:
        self.sweep, self.published = sweep, sweep.space["published"]
        self.columns = {name: COLUMNS[name] for name in self.published["columns"]}
        self.rows = [
            row | match | {"departures": match["departures"] + self._mishaps(match["trial"])}
            for row, match in zip(self.published["rows"], sweep.published, strict=True)
        ]
        # A reference is fine-tuned as the trials are, so whatever shrinks them shrinks it.
        of_trials = [text for match in sweep.published for text in match["departures"]]
        for row in self.rows:
            if row["reference"]:
                row |= {"trial": REFERENCE + row["reference"], "departures": of_trials}
        self.unjudged = {
            column.title: why for column in self.columns.values() if (why := self._unlike(column))
        }

    def table(self) -> Table:
        titles = (column.title for column in self.columns.values())
        headings = [text for title in titles for text in (f"{title}, published", "Ours")]
        rows = [[row["name"], self._verdict(row), *self._cells(row)] for row in self.rows]
        title = f"Beside {self.published['source']}"
        return Table(title, ["Row", "Verdict", *headings], rows, self._note(), 2)

    def _mishaps(self, name: str | None) -> list[str]:
        """A run that has not gone to its end is not the study's, whatever its settings."""
        if not name:
            return []
        pruned = {f"trials/{x.trial}" for x in self.sweep.records if x.status == "pruned"}
        runs = self.sweep.candidates[name]["runs"]
        ends = {x["status"] for run in runs for x in (run, *run["transfer"].values())}
        ends |= {"pruned" for run in runs if run["folder"] in pruned}
        unwanted = sorted(ends - {"evaluated", "completed"})
        return [f"a run of {self.sweep.title_of(name)} has the status {end}" for end in unwanted]

    def _estimate(self, row: dict[str, Any], column: Column) -> Estimate | None:
        if not (row["trial"] and column.figure):
            return None
        figure = replace(column.figure, without_depth=row["without_depth"])
        return self.sweep.scores.of(row["trial"], figure)

    def _cells(self, row: dict[str, Any]) -> list[str]:
        records = (record for record in self.sweep.ranking if record.trial == row["trial"])
        own = next((record.best(self.sweep.metric) for record in records), {})
        cells = []
        for (name, column), theirs in zip(self.columns.items(), row["figures"], strict=True):
            ours = percent(self._estimate(row, column)) if column.figure else decimal(own.get(name))
            cells += [decimal(theirs), ours]
        return cells

    def _verdict(self, row: dict[str, Any]) -> str:
        if not any(self._estimate(row, column) for column in self.columns.values()):
            return NO_RESULT
        sides = {
            column.title: side_of(self._estimate(row, column), theirs)
            for column, theirs in zip(self.columns.values(), row["figures"], strict=True)
            if column.title not in self.unjudged
        }
        if row["departures"] or not any(sides.values()):
            return NO_VERDICT
        misses = (f"{title} is {side}" for title, side in sides.items() if side in MISSES)
        return ", ".join(misses) or AGREES

    def _unlike(self, column: Column) -> str | None:
        """Why no figure in a column can be judged."""
        sweep, figure = self.sweep, column.figure
        if not figure:
            return "the study does not define it fully"
        if column.data and (tuned := sweep.transfers.get(figure.benchmark)):
            if not re.fullmatch(column.data, tuned["title"]):
                return f"ours is on {tuned['title']}"
            return None if sweep.space["config"]["eval"]["seeds"] > 1 else NEEDS_SEEDS
        if not (figure.group and any(row["benchmark"] == figure.benchmark for row in sweep.rows)):
            return None
        if not sweep.scores.is_complete(figure):
            return "ours is over only some of its corruptions or severities"
        is_official = sweep.images_behind(figure.benchmark)["official"]
        return None if is_official else "our images are generated, not the official ones"

    def _note(self) -> str:
        estimates = (self._estimate(row, x) for row in self.rows for x in self.columns.values())
        notes = [about_means(self.sweep, estimates)]
        if {*map(self._verdict, self.rows)} - {NO_RESULT, NO_VERDICT}:
            notes.append(MEANING)
        if departures := describe_departures(self.rows):
            notes.append(f"A run that differs from the study's gets no verdict: {departures}.")
        notes += [f"{title} is not judged: {why}." for title, why in self.unjudged.items()]
        return " ".join(notes)


def side_of(ours: Estimate | None, theirs: float | None) -> str | None:
    """Where our interval lies from a published percentage, if there are both."""
    if not ours or ours.low is None or ours.high is None or theirs is None:
        return None
    return "higher" if theirs < 100 * ours.low else "lower" if 100 * ours.high < theirs else AGREES


def decimal(value: float | None) -> str:
    return "–" if value is None else f"{value:.2f}"


def published_tables(sweep: StoredSweep) -> list[Table]:
    """None until the final evaluation has matched the sweep's encoders with these rows."""
    rows = (sweep.space.get("published") or {}).get("rows", ())
    is_matched = sweep.evaluated and len(rows) == len(sweep.published) > 0
    return [PublishedTable(sweep).table()] if is_matched else []
