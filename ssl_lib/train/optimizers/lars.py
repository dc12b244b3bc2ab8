"""LARS: You et al., 2017, arXiv:1708.03888.

As in SimCLR and VICReg, biases and normalisation layers are neither decayed nor adapted.
"""

from typing import Annotated, Any

import torch

from ssl_lib.config.declare import OnlyWhen, setting
from ssl_lib.train.optimizers.sgd import Sgd

IS_LARS = OnlyWhen("train.optimizer is lars", lambda config: config.train.optimizer == "lars")


class Lars(Sgd):
    class Settings(Sgd.Settings):
        trust_coefficient: Annotated[float, IS_LARS] = setting(
            0.001, "LARS scales a layer's gradient to this fraction of its weights' norm", gt=0
        )

    decays_every_parameter = False

    @staticmethod
    def build(groups: list[dict[str, Any]], settings: Any) -> torch.optim.Optimizer:
        import timm.optim  # here, because every command reads `Settings`, and this takes seconds

        # Unless it is told to, timm adapts only the groups that have weight decay.
        groups = [group | {"always_adapt": group["params"][0].ndim > 1} for group in groups]
        return timm.optim.Lars(
            groups, momentum=settings.momentum, trust_coeff=settings.trust_coefficient
        )
