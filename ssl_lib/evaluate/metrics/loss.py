"""The mean training loss of the last epoch."""

from typing import TYPE_CHECKING

from ssl_lib.config.settings import Config
from ssl_lib.evaluate.metrics.base import Metric

if TYPE_CHECKING:
    from ssl_lib.evaluate.selection import SelectionFeatures


def loss(selection: "SelectionFeatures") -> float | None:
    return selection.training_loss


def loss_keys(config: Config) -> set[str]:
    options = {f"ssl.options.{name}" for name in config.ssl.code.load().loss_scale_options}
    return {"ssl.method", "ssl.label_fraction", "augment.extra"} | options


LOSS = Metric("loss", loss, goal="minimize", needs_training=True, scale_keys=loss_keys)
