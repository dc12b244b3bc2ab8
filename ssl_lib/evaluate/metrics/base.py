"""What a metric declares.

Reports read these declarations too, so the metrics import torch only when they measure.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from ssl_lib.config.settings import Config
from ssl_lib.registry import METRICS

if TYPE_CHECKING:
    from ssl_lib.evaluate.selection import SelectionFeatures


@dataclass(frozen=True)
class Metric:
    """Every evaluation during training measures every metric whose needs are met."""

    name: str
    measure: Callable[["SelectionFeatures"], float | None]
    goal: Literal["maximize", "minimize"] = "maximize"
    is_accuracy: bool = False  # a fraction of the images, which is shown in percent
    is_balanced: bool = False  # every class counts alike in it
    needs_labels: bool = False
    needs_training: bool = False  # it has no value when train.epochs is 0
    needs_corruptions: bool = False  # those are cached only for a search that names such a metric
    is_costly: bool = False  # it is measured only in a search that names it
    is_knn: bool = False  # it misranks the methods that do not suit kNN
    # Gives the settings that change its scale. It cannot rank trials that differ in one of them.
    scale_keys: Callable[[Config], set[str]] | None = None

    def score(self, value: float) -> float:
        """The value, signed so that larger is better."""
        return value if self.goal == "maximize" else -value

    def show(self, value: float | None) -> str:
        if value is None:
            return ""
        return f"{value:.1%}" if self.is_accuracy else f"{value:#.4g}"


def embedding_keys(config: Config) -> set[str]:
    """The settings that change the width or the meaning of the embeddings."""
    options = {"output_dim", "teacher"} & type(config.ssl.options).model_fields.keys()
    return {"model.backbone", "ssl.method"} | {f"ssl.options.{name}" for name in options}


def default_metric(has_labels: bool) -> Metric:
    return METRICS["knn_top1" if has_labels else "rankme"]


def standard_error(images: int) -> float:
    """The largest standard error that an accuracy on this many images can have."""
    return 0.5 / math.sqrt(images)
