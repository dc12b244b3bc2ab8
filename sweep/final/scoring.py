"""One encoder's probe, figures and predictions, each stored in its folder as soon as it is made."""

import time
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ssl_lib.caches.arrays import Images
from ssl_lib.caches.corruption_arrays import CorruptedImages
from ssl_lib.config.settings import Eval
from ssl_lib.evaluate.predictions import Predictions
from ssl_lib.evaluate.shots import DRAWS
from ssl_lib.io.storage import Folder
from sweep.final.hits import pack
from sweep.records.folder import EXAMPLES, PREDICTIONS, RESULT
from sweep.records.trials import FORMAT

if TYPE_CHECKING:
    from ssl_lib.encoders.evaluator import Evaluator

TestSets = dict[str, Images | CorruptedImages]  # by their identities, the clean one first
ByDepth = dict[str, Predictions]


@dataclass(frozen=True)
class Scoring:
    folder: Folder
    settings: Eval
    sets: TestSets
    metrics: tuple[str, ...]
    shots: tuple[int, ...]
    epoch: int | None = None  # of a trial's best evaluation
    keeps_predictions: bool = True

    @property
    def result(self) -> dict[str, Any]:
        """The stored result, if it is of this encoder and of the probe that is asked for now."""
        if not self.folder.has(RESULT):
            return {}
        result = {"probe": "sgd"} | self.folder.read_json(RESULT)
        is_current = all(result.get(name) == value for name, value in self._asked.items())
        return result if is_current and "sets" in result else {}

    @property
    def is_done(self) -> bool:
        has_figures = {*self.sets, *self.shot_sets} <= self.result.get("sets", {}).keys()
        return has_figures and (self.has_predictions or not self.keeps_predictions)

    @property
    def shot_sets(self) -> dict[str, tuple[int, int]]:
        """The few-shot tests of the clean images, by identity: their shots and their draw."""
        draws = product(self.shots, range(DRAWS))
        return {f"{self.clean}-shots{shots}-draw{draw}": (shots, draw) for shots, draw in draws}

    @property
    def clean(self) -> str:
        return next(iter(self.sets))

    def run(self, evaluator: "Evaluator") -> None:
        result, started = self.result if evaluator.has_probe else {}, time.monotonic()
        before = result.get("seconds", 0)

        def store() -> None:
            seconds = before + time.monotonic() - started
            self.folder.write_json(RESULT, result | {"seconds": seconds})

        if not result:
            self.folder.delete(RESULT)  # first, or a crash could leave it beside another's probe
            result = {"format": FORMAT, **self._asked, **evaluator.train_probe(), "sets": {}}
            store()
        if self.keeps_predictions and not self.has_predictions:
            self._predict(evaluator, result)
            store()
        for identity, images in self.sets.items():
            if identity not in result["sets"]:
                predicted = {depth: evaluator.predict(images, depth) for depth in evaluator.depths}
                self._add(result, identity, predicted, images.labels)
                store()
        if due := {k: v for k, v in self.shot_sets.items() if k not in result["sets"]}:
            own, images = evaluator.depths[0], self.sets[self.clean]
            for identity, draw in due.items():
                predicted = {own: evaluator.predict_from_shots(images, *draw)}
                self._add(result, identity, predicted, images.labels)
            store()

    def _add(
        self, result: dict[str, Any], identity: str, by_depth: ByDepth, labels: list[int]
    ) -> None:
        figures = {depth: each.accuracies(labels, self.metrics) for depth, each in by_depth.items()}
        result["sets"][identity] = figures
        if self.keeps_predictions:
            result.setdefault("hits", {})[identity] = {
                depth: {k: pack(v) for k, v in each.hits(labels).items() if k in self.metrics}
                for depth, each in by_depth.items()
            }

    def _predict(self, evaluator: "Evaluator", result: dict[str, Any]) -> None:
        """The clean test images' predictions, and the selection figures that references vie on."""
        own, images, selection = evaluator.depths[0], self.sets[self.clean], evaluator.selection
        chosen = evaluator.predict(selection, own)
        result["selection"] = chosen.accuracies(selection.labels, self.metrics)
        predicted = {depth: evaluator.predict(images, depth) for depth in evaluator.depths}
        classes = {"knn": predicted[own].knn, "linear": predicted[own].linear[:, 0].copy()}
        self.folder.write_table(PREDICTIONS, pa.table(classes))
        self.folder.write_json(EXAMPLES, evaluator.examples(images, predicted[own]))
        self._add(result, self.clean, predicted, images.labels)
        result["predicted"] = self.clean

    @property
    def has_predictions(self) -> bool:
        result = self.result
        is_current = result.get("predicted") == self.clean and self.clean in result.get("hits", ())
        return is_current and self.folder.has(PREDICTIONS)

    @property
    def _asked(self) -> dict[str, Any]:
        of_sgd = {
            "probe_epochs": self.settings.probe_epochs,
            "probe_lrs": [*self.settings.probe_lrs],
        }
        probe = self.settings.probe
        return {"epoch": self.epoch, "probe": probe} | (of_sgd if probe == "sgd" else {})
