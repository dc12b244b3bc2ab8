"""kNN accuracy on corrupted selection images, averaged over the corruptions kept for tuning."""

from statistics import fmean
from typing import TYPE_CHECKING

from ssl_lib.evaluate.metrics.base import Metric

if TYPE_CHECKING:
    from ssl_lib.evaluate.selection import SelectionFeatures


def robust_knn_top1(selection: "SelectionFeatures") -> float:
    return fmean(selection.knn_accuracy(*each) for each in selection.corrupted_features())


ROBUST_KNN_TOP1 = Metric(
    "robust_knn_top1",
    robust_knn_top1,
    is_accuracy=True,
    needs_labels=True,
    needs_corruptions=True,
    is_knn=True,
)
