"""AdamW, whose weight decay is decoupled: Loshchilov and Hutter, 2019, arXiv:1711.05101."""

from typing import Any

import torch

from ssl_lib.train.optimizers.adam import Adam


class AdamW(Adam):
    decays_every_parameter = False

    @staticmethod
    def build(groups: list[dict[str, Any]], settings: Any) -> torch.optim.Optimizer:
        return torch.optim.AdamW(groups, fused=True)
