"""BYOL: Grill et al., "Bootstrap Your Own Latent", 2020, arXiv:2006.07733."""

import copy
import math

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity

from ssl_lib.config.settings import ByolOptions
from ssl_lib.methods.base import Method


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, hidden, bias=False),  # BN would cancel a bias
        nn.BatchNorm1d(hidden),
        nn.ReLU(inplace=True),
        nn.Linear(hidden, outputs),
    )


class Byol(Method):
    def __init__(self, backbone: nn.Module, width: int, options: ByolOptions) -> None:
        super().__init__()
        self.options = options
        self.backbone = backbone
        self.projector = mlp(width, options.hidden_dim, options.output_dim)
        self.predictor = mlp(options.output_dim, options.hidden_dim, options.output_dim)
        self.target = copy.deepcopy(self.online).requires_grad_(False)

    @property
    def online(self) -> nn.Module:
        return nn.Sequential(self.backbone, self.projector)

    def forward(self, views: list[Tensor]) -> Tensor:
        # Each view goes through alone, so that it has its own BN statistics.
        z1, z2 = (self.target(view).float() for view in views)  # (N, D), without gradient
        p1, p2 = (self.predictor(self.online(view)).float() for view in views)  # (N, D)
        # The paper's equation 2 is 2 − 2·cos, summed both ways: 4 × this loss + 4.
        return -(cosine_similarity(p1, z2) + cosine_similarity(p2, z1)).mean() / 2

    @torch.no_grad()
    def after_step(self, progress: float) -> None:
        """ξ ← τξ + (1 − τ)θ, the paper's equation 1."""
        tau, final = self.options.momentum, self.options.final_momentum
        if final is not None:
            tau = final - (final - tau) * (math.cos(math.pi * progress) + 1) / 2
        torch._foreach_lerp_([*self.target.parameters()], [*self.online.parameters()], 1 - tau)
