"""SGD with momentum."""

from typing import Annotated, Any

import torch
from torch import Tensor

from ssl_lib.config.declare import OnlyWhen, setting
from ssl_lib.train.optimizers.base import OptimizerFactory

HAS_MOMENTUM = OnlyWhen(
    "train.optimizer is sgd or lars", lambda config: config.train.optimizer in ("sgd", "lars")
)


class Sgd(OptimizerFactory):
    class Settings(OptimizerFactory.Settings):
        momentum: Annotated[float, HAS_MOMENTUM] = setting(
            0.9, "The optimiser's momentum", ge=0, lt=1
        )

    decays_every_parameter = True

    @staticmethod
    def build(groups: list[dict[str, Any]], settings: Any) -> torch.optim.Optimizer:
        return torch.optim.SGD(groups, momentum=settings.momentum, fused=True)

    @staticmethod
    def initial_state(parameter: Tensor) -> dict[str, Tensor]:
        return {"momentum_buffer": torch.zeros_like(parameter)}
