"""What the training loop needs of a method."""

from collections.abc import Mapping
from typing import Any, ClassVar

from torch import Tensor, nn

from ssl_lib.augment.batch import Batch
from ssl_lib.config.declare import Section


class Method(nn.Module):
    """Written for one device in float32. Parameters and buffers are all the state that is kept.

    A subclass is made as `cls(backbone, width, options)`, `width` being that of the features.
    """

    class Options(Section):
        """The method's own settings, `ssl.options.*`."""

    defaults: ClassVar[Mapping[str, Any]] = {}  # other settings, where it departs from the recipe
    uses_labels: ClassVar[bool] = False
    _passes: ClassVar[float] = 4  # for the cost estimate: forward passes a view, a backward being 2

    backbone: nn.Module  # images → features: the encoder that the user wants
    projector: nn.Module  # features → embeddings

    def forward(self, batch: Batch) -> Tensor:
        """The loss of a batch."""
        raise NotImplementedError

    def after_step(self, progress: float) -> None:
        """Called after each optimiser step, with the share of all steps that came before it."""

    @classmethod
    def check(cls, config: Any) -> None:
        """Raises `InputError` for a `Config` that the method cannot train with."""
