"""The metrics that each evaluation reports and a search can aim at."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Metric:
    name: str
    goal: Literal["maximize", "minimize"] = "maximize"
    needs_labels: bool = False
    is_accuracy: bool = False

    def score(self, value: float) -> float:
        """The value, signed so that larger is better."""
        return value if self.goal == "maximize" else -value

    def show(self, value: float | None) -> str:
        if value is None:
            return ""
        return f"{value:.1%}" if self.is_accuracy else f"{value:#.4g}"


ROBUST = "robust_knn_top1"  # measured only where a search names it, as it needs caches of its own
METRICS = {
    metric.name: metric
    for metric in (
        Metric("knn_top1", needs_labels=True, is_accuracy=True),
        Metric(ROBUST, needs_labels=True, is_accuracy=True),
        Metric("rankme"),
        Metric("embedding_std"),
        Metric("invariance"),
        Metric("diversity"),
        Metric("loss", goal="minimize"),
    )
}


def default_metric(has_labels: bool) -> Metric:
    return METRICS["knn_top1" if has_labels else "rankme"]
