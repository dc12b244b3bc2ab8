"""Adam, whose weight decay is an L2 penalty: Kingma and Ba, 2015, arXiv:1412.6980."""

from typing import Any

import torch
from torch import Tensor

from ssl_lib.train.optimizers.base import OptimizerFactory


class Adam(OptimizerFactory):
    decays_every_parameter = True

    @staticmethod
    def build(groups: list[dict[str, Any]], settings: Any) -> torch.optim.Optimizer:
        return torch.optim.Adam(groups, fused=True)

    @staticmethod
    def initial_state(parameter: Tensor) -> dict[str, Tensor]:
        moments = {name: torch.zeros_like(parameter) for name in ("exp_avg", "exp_avg_sq")}
        return moments | {"step": torch.zeros((), device=parameter.device)}
