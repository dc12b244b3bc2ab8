"""What an optimiser declares."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from ssl_lib.config.declare import Section


class OptimizerFactory:
    class Settings(Section):
        """Its own settings, which become `train.*`."""

    # If false, biases and normalisation layers (all of under two dimensions) get no weight decay.
    decays_every_parameter: ClassVar[bool]

    @staticmethod
    def build(groups: list[dict[str, Any]], settings: Any) -> torch.optim.Optimizer:
        """Each group's `lr` and `weight_decay` are set before every step."""
        raise NotImplementedError

    @staticmethod
    def initial_state(parameter: Tensor) -> dict[str, Tensor]:
        """All that it keeps for one parameter.

        This is made before the first step, so that a checkpoint can be copied into it, and so that
        it has the parameter's memory layout, on which the fused kernels rely.
        """
        raise NotImplementedError
