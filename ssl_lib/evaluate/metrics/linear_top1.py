"""The accuracy of the convex probe, at the penalty that suits the selection images best."""

from typing import TYPE_CHECKING

from ssl_lib.evaluate.metrics.base import Metric

if TYPE_CHECKING:
    from ssl_lib.evaluate.selection import SelectionFeatures


def linear_top1(selection: "SelectionFeatures") -> float:
    from ssl_lib.evaluate.convex_probe import best_fit, fit_probes

    bank, labels = selection.bank
    fits = fit_probes([bank], labels, bank.device)
    return max(best_fit(fits, selection.features, selection.labels)[1])


LINEAR_TOP1 = Metric(
    "linear_top1", linear_top1, is_accuracy=True, needs_labels=True, is_costly=True
)
