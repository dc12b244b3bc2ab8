"""The accuracy of a weighted vote among each image's nearest training images."""

from typing import TYPE_CHECKING

from ssl_lib.evaluate.accuracy import accuracy
from ssl_lib.evaluate.metrics.base import Metric

if TYPE_CHECKING:
    from ssl_lib.evaluate.selection import SelectionFeatures


def knn_top1(selection: "SelectionFeatures") -> float:
    return accuracy(selection.knn_predictions == selection.labels, selection.labels)


KNN_TOP1 = Metric("knn_top1", knn_top1, is_accuracy=True, needs_labels=True, is_knn=True)
