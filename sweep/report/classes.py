"""Each class's recall, and the confusion matrix, from `predictions.parquet`."""

from collections import Counter
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from sweep.final.predictions import classifier_of
from sweep.records.folder import PREDICTIONS, read_table
from sweep.report.charts import BLUE, Chart, Json, axis, figure_of, text
from sweep.report.formats import Table
from sweep.report.stored import StoredSweep

MAX_RECALLS, MAX_CONFUSED, LETTERS = 40, 12, 18
CLASSIFIERS = {"knn": "kNN", "linear": "the linear probe"}


class ClassFigures:
    """By the classifier that the answer rests on, with all of an encoder's seeds together."""

    def __init__(self, sweep: StoredSweep) -> None:
        self.sweep, self.classifier = sweep, classifier_of(sweep.headline.metric)
        self.guesses: dict[str, tuple[np.ndarray, np.ndarray]] = {}  # the labels and predictions
        if sweep.featured and sweep.out.has(PREDICTIONS):
            table = read_table(sweep.out, PREDICTIONS, ["trial", "label", self.classifier])
            for name in sweep.featured:
                if len(own := table.filter(pc.field("trial") == name)):
                    labels, guesses = (own[x].to_numpy() for x in ("label", self.classifier))
                    self.guesses[name] = labels, guesses

    @cached_property
    def recalls(self) -> dict[str, dict[str, float]]:
        found = {}
        for name, (labels, guesses) in self.guesses.items():
            classes, numbers, sizes = np.unique(labels, return_inverse=True, return_counts=True)
            recalls = np.bincount(numbers, guesses == labels) / sizes
            found[name] = dict(zip(classes, recalls.tolist(), strict=True))
        return found

    @cached_property
    def sizes(self) -> Counter[str]:
        """Of the classes in the test split."""
        labels = next(iter(self.guesses.values()))[0]
        return Counter(labels[: self.sweep.images_behind("clean")["images"]])

    def _hardest(self, most: int) -> list[str]:
        """For the first encoder, in alphabetical order."""
        recalls = next(iter(self.recalls.values()))
        return sorted(sorted(recalls, key=recalls.__getitem__)[:most])

    def _about(self, shown: int) -> str:
        classes = len(next(iter(self.recalls.values())))
        part = f" These are the {shown} hardest of {classes:,} classes." * (shown < classes)
        return f"on the clean test images, by {CLASSIFIERS[self.classifier]}.{part}"

    def recall_table(self) -> list[Table]:
        if not self.guesses:
            return []
        classes, sweep = self._hardest(MAX_RECALLS), self.sweep
        rows = [
            [
                *(name, f"{self.sizes[name]:,}"),
                *(f"{100 * x[name]:.1f}" if name in x else "–" for x in self.recalls.values()),
            ]
            for name in classes
        ]
        headings = ["Class", "Images", *map(sweep.heading_of, self.guesses)]
        note = f"The percentage of each class that is recognised, {self._about(len(classes))}"
        return [Table("Recall of each class", headings, rows, note)]

    def confusion(self) -> list[Chart]:
        if not self.guesses:
            return []
        (name, (labels, guesses)), *_ = self.guesses.items()
        classes = self._hardest(MAX_CONFUSED)
        shares = [[float(np.mean(guesses[labels == a] == b)) for b in classes] for a in classes]
        ticks = [text(each[-LETTERS:]) for each in classes]
        across = ticks
        if len(classes) < len({*labels, *guesses}):
            shares = [[*row, max(0, 1 - sum(row))] for row in shares]
            across = [*ticks, "the others"]
        trace: Json = {"type": "heatmap", "z": [[round(100 * x) for x in row] for row in shares]}
        trace |= {"zmin": 0, "zmax": 100, "colorscale": [[0, "white"], [1, BLUE]]}
        trace |= {"texttemplate": "%{z}", "showscale": False, "hoverinfo": "skip"}
        x = axis("predicted", tickvals=[*range(len(across))], ticktext=across, showgrid=False)
        y = axis("true", tickvals=[*range(len(ticks))], ticktext=ticks, autorange="reversed")
        note = (
            f"The percentage of each row's class that {self.sweep.title_of(name)} takes for each "
        )
        note += f"column's, {self._about(len(classes))}"
        return [Chart("Confusion matrix", figure_of([trace], x, y), note, is_tall=True)]
