"""One encoder's probe, figures and predictions, each stored in its folder as soon as it is made."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ssl_lib.caches.arrays import Images
from ssl_lib.caches.corruption_arrays import CorruptedImages
from ssl_lib.config.settings import Eval
from ssl_lib.io.storage import Folder
from sweep.records.folder import PREDICTIONS
from sweep.records.trials import FORMAT

if TYPE_CHECKING:
    from ssl_lib.encoders.evaluator import Evaluator

RESULT = "final.json"

TestSets = dict[str, Images | CorruptedImages]  # by their identities, the clean one first


@dataclass(frozen=True)
class Scoring:
    folder: Folder
    settings: Eval
    sets: TestSets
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
        has_figures = self.sets.keys() <= self.result.get("sets", {}).keys()
        return has_figures and (self.has_predictions or not self.keeps_predictions)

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
                result["sets"][identity] = evaluator.score(images)
                store()

    def _predict(self, evaluator: "Evaluator", result: dict[str, Any]) -> None:
        """The clean test images' predictions, and the selection figures that references vie on."""
        own, (identity, images) = evaluator.depths[0], next(iter(self.sets.items()))
        selection = evaluator.selection
        result["selection"] = evaluator.predict(selection, own).accuracies(selection.labels)
        predicted = {depth: evaluator.predict(images, depth) for depth in evaluator.depths}
        classes = {"knn": predicted[own].knn, "linear": predicted[own].linear[:, 0].copy()}
        self.folder.write_table(PREDICTIONS, pa.table(classes))
        result["sets"][identity] = {k: v.accuracies(images.labels) for k, v in predicted.items()}
        result["predicted"] = identity

    @property
    def has_predictions(self) -> bool:
        is_current = self.result.get("predicted") == next(iter(self.sets))
        return is_current and self.folder.has(PREDICTIONS)

    @property
    def _asked(self) -> dict[str, Any]:
        of_sgd = {
            "probe_epochs": self.settings.probe_epochs,
            "probe_lrs": [*self.settings.probe_lrs],
        }
        probe = self.settings.probe
        return {"epoch": self.epoch, "probe": probe} | (of_sgd if probe == "sgd" else {})
