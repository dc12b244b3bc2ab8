"""An encoder's predictions of some images, and the figures of the final evaluation."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ssl_lib.evaluate.accuracy import accuracy

TOP = 5
BALANCED = {"knn_balanced": "knn_top1", "balanced": "top1"}  # each with its plain twin
FINAL_METRICS = ("knn_top1", "knn_balanced", "top1", "balanced", "top5")


@dataclass(frozen=True)
class Predictions:
    knn: np.ndarray  # (N,)
    linear: np.ndarray  # (N, up to 5): the probe's guesses, the likeliest first
    confidence: np.ndarray  # (N,): the probability of its first

    def hits(self, labels: Iterable[int]) -> dict[str, np.ndarray]:
        """Whether each image counts as right, for each metric that is not balanced."""
        truth = np.array(labels)
        right = self.linear == truth[:, None]
        return {"knn_top1": self.knn == truth, "top1": right[:, 0], "top5": right.any(axis=1)}

    def accuracies(
        self, labels: Iterable[int], metrics: Iterable[str] = FINAL_METRICS
    ) -> dict[str, float]:
        hits, truth = self.hits(labels), np.array(labels)
        return {x: accuracy(hits[BALANCED.get(x, x)], truth, x in BALANCED) for x in metrics}
