"""The accuracy of the convex probe, at the penalty that suits the selection images best."""

from typing import TYPE_CHECKING

from ssl_lib.evaluate.metrics.base import Metric

if TYPE_CHECKING:
    from ssl_lib.evaluate.selection import SelectionFeatures


def linear_top1(selection: "SelectionFeatures") -> float:
    return selection.probe_accuracy()


LINEAR_TOP1 = Metric(
    "linear_top1", linear_top1, is_accuracy=True, needs_labels=True, is_costly=True
)
