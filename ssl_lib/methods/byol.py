"""BYOL: Grill et al., "Bootstrap Your Own Latent", 2020, arXiv:2006.07733."""

import copy
import math
from typing import Annotated

from torch import Tensor, nn

from ssl_lib.augment.batch import Batch
from ssl_lib.config.declare import ADDED_LATER, probability, setting
from ssl_lib.methods.base import Method
from ssl_lib.methods.ema import ema_update
from ssl_lib.methods.heads import mlp
from ssl_lib.methods.losses import negative_cosine


class Byol(Method):
    class Options(Method.Options):
        hidden_dim: int = setting(4096, "Hidden width of projector and predictor", ge=1, le=65536)
        predictor_hidden_dim: Annotated[int | None, ADDED_LATER] = setting(
            None, "Hidden width of the predictor, if that differs", ge=1, le=65536
        )
        output_dim: int = setting(256, "Width of the embedding", ge=2, le=65536)
        momentum: float = probability(0.99, "Momentum of the target network's moving average")
        final_momentum: float | None = probability(None, "If set, it moves to this on a cosine")

    def __init__(self, backbone: nn.Module, width: int, options: Options) -> None:
        super().__init__()
        self.options = options
        self.backbone = backbone
        self.projector = mlp(width, options.hidden_dim, options.output_dim)
        predictor_dim = options.predictor_hidden_dim or options.hidden_dim
        self.predictor = mlp(options.output_dim, predictor_dim, options.output_dim)
        self.target = copy.deepcopy(self.online).requires_grad_(False)

    @property
    def online(self) -> nn.Module:
        return nn.Sequential(self.backbone, self.projector)

    def forward(self, batch: Batch) -> Tensor:
        # Each view goes through alone, so that it has its own BN statistics.
        z = [self.target(view) for view in batch.keys]  # (N, D) each, without gradient
        p = [self.predictor(self.online(view)) for view in batch.queries]  # (N, D) each
        # The paper's equation 2 is 2 − 2·cos, summed both ways: 4 × this loss + 4.
        return batch.cross_loss(negative_cosine, p, z)

    def after_step(self, progress: float) -> None:
        """ξ ← τξ + (1 − τ)θ, the paper's equation 1."""
        tau, final = self.options.momentum, self.options.final_momentum
        if final is not None:
            tau = final - (final - tau) * (math.cos(math.pi * progress) + 1) / 2
        ema_update(self.target, self.online, tau)
