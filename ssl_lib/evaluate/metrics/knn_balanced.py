"""The mean of the classes' recalls under the kNN vote."""

from typing import TYPE_CHECKING

from ssl_lib.evaluate.accuracy import accuracy
from ssl_lib.evaluate.metrics.base import Metric

if TYPE_CHECKING:
    from ssl_lib.evaluate.selection import SelectionFeatures


def knn_balanced(selection: "SelectionFeatures") -> float:
    return accuracy(selection.knn_predictions == selection.labels, selection.labels, balanced=True)


KNN_BALANCED = Metric(
    "knn_balanced", knn_balanced, is_accuracy=True, is_balanced=True, needs_labels=True, is_knn=True
)
