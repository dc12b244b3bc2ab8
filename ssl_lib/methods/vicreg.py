"""VICReg: Bardes et al., "Variance-Invariance-Covariance Regularization for Self-Supervised
Learning", 2021, arXiv:2105.04906."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from ssl_lib.augment.batch import Batch, in_full_precision
from ssl_lib.config.declare import setting
from ssl_lib.methods.base import Method
from ssl_lib.methods.heads import three_layer_mlp
from ssl_lib.methods.losses import squared_error


class VicReg(Method):
    class Options(Method.Options):
        hidden_dim: int = setting(2048, "Hidden width of the projector", ge=1, le=65536)
        output_dim: int = setting(2048, "Width of the embedding", ge=2, le=65536)
        invariance_weight: float = setting(25.0, "λ, the weight of the invariance term", gt=0)
        variance_weight: float = setting(25.0, "μ, the weight of the variance term", ge=0)
        covariance_weight: float = setting(1.0, "The weight of the covariance term", ge=0)

    defaults: ClassVar[Mapping[str, Any]] = {
        "augment.crop_min_area": 0.08,
        "augment.saturation": 0.2,
        "augment.blur_prob": 1.0,
        "augment.blur_prob_second": 0.1,
        "augment.solarize_prob_second": 0.2,
        "train.optimizer": "lars",
        "train.lr": 0.3,  # the authors' rate for their smallest batch
        "train.weight_decay": 1e-6,
        "train.warmup": 10 / 800,
    }
    loss_scale_options = ("invariance_weight", "variance_weight", "covariance_weight", "output_dim")
    passes_per_view = 3

    def __init__(self, backbone: nn.Module, width: int, options: Options) -> None:
        super().__init__()
        self.options = options
        self.backbone = backbone
        self.projector = three_layer_mlp(width, options.hidden_dim, options.output_dim, bias=False)

    def embed(self, views: list[Tensor]) -> list[Tensor]:
        return [in_full_precision(self.projector(self.backbone(x))) for x in views]  # (N, D) each

    def forward(self, batch: Batch) -> Tensor:
        """Equation 6, as the authors' code weighs it.

        That averages v over the two views but adds c. Here c is twice the mean, so that the weights
        mean the same with any number of views.
        """
        z = self.embed(batch.queries)
        # A mixed view is no one image's target, so the unmixed ones cost another pass.
        targets = self.embed(batch.keys) if batch.is_mixed else z[: len(batch.keys)]
        s = batch.cross_loss(squared_error, z, targets)  # equation 5, over D
        with torch.autocast(s.device.type, enabled=False):  # the squares overflow fp16
            v = torch.stack([variance_term(each) for each in z]).mean()
            c = 2 * torch.stack([covariance_term(each) for each in z]).mean()
        weights = self.options
        return (
            weights.invariance_weight * s
            + weights.variance_weight * v
            + weights.covariance_weight * c
        )


def variance_term(z: Tensor) -> Tensor:
    """Equations 1 and 2: by how much each dimension's standard deviation falls short of 1."""
    return (1 - (z.var(dim=0) + 1e-4).sqrt()).relu().mean()


def covariance_term(z: Tensor) -> Tensor:
    """Equations 3 and 4: the squared covariances of different dimensions, summed, over D."""
    count, width = z.shape
    z = z - z.mean(dim=0)
    covariance = z.T @ z / (count - 1)  # (D, D)
    return 2 * covariance.triu(diagonal=1).square().sum() / width  # it is symmetric
