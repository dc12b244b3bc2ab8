"""The mean training loss of the last epoch."""

from typing import TYPE_CHECKING

from ssl_lib.config.settings import Config
from ssl_lib.evaluate.metrics.base import Metric

if TYPE_CHECKING:
    from ssl_lib.evaluate.selection import SelectionFeatures


def loss(selection: "SelectionFeatures") -> float | None:
    return selection.training_loss


def loss_keys(config: Config) -> set[str]:
    names = config.ssl.code.load().loss_scale_options
    options = {name if "." in name else f"ssl.options.{name}" for name in names}
    return {"ssl.method", "ssl.label_fraction", "augment.extra"} | options


LOSS = Metric("loss", loss, goal="minimize", needs_training=True, scale_keys=loss_keys)
