"""The mean of the classes' recalls under the convex probe, at the penalty that suits it best."""

from typing import TYPE_CHECKING

from ssl_lib.evaluate.metrics.base import Metric

if TYPE_CHECKING:
    from ssl_lib.evaluate.selection import SelectionFeatures


def linear_balanced(selection: "SelectionFeatures") -> float:
    return selection.probe_accuracy(balanced=True)


LINEAR_BALANCED = Metric(
    "linear_balanced",
    linear_balanced,
    is_accuracy=True,
    is_balanced=True,
    needs_labels=True,
    is_costly=True,
)
