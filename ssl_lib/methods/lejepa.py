"""LeJEPA: Balestriero and LeCun, "Provable and Scalable Self-Supervised Learning Without the
Heuristics", 2025, arXiv:2511.08544."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from ssl_lib.augment.batch import Batch, in_full_precision
from ssl_lib.config.declare import setting
from ssl_lib.methods.base import Method
from ssl_lib.methods.heads import three_layer_mlp
from ssl_lib.methods.losses import squared_error

LARGEST_FREQUENCY, FREQUENCIES = 3, 17  # the points t at which SIGReg's integrand is taken


class LeJepa(Method):
    class Options(Method.Options):
        hidden_dim: int = setting(2048, "Hidden width of the projector", ge=1, le=65536)
        output_dim: int = setting(16, "Width of the embedding", ge=2, le=65536)
        sigreg_weight: float = setting(
            0.05, "λ, the weight of SIGReg; invariance has the weight 1 − λ", gt=0, lt=1
        )
        directions: int = setting(
            1024, "Random directions along which SIGReg tests the embeddings", ge=1, le=65536
        )

    defaults: ClassVar[Mapping[str, Any]] = {
        "augment.crop_min_area": 0.3,
        "augment.small_crops": 6,
        "augment.small_crop_max_area": 0.3,
        "augment.saturation": 0.2,
        "train.optimizer": "adamw",
        "train.lr": 5e-4,
        "train.weight_decay": 5e-4,  # the authors use 0.05 for a ViT
        "train.warmup": 10 / 800,
    }
    loss_scale_options = ("sigreg_weight", "output_dim", "train.batch_size")
    passes_per_view = 3

    def __init__(self, backbone: nn.Module, width: int, options: Options) -> None:
        super().__init__()
        self.options = options
        self.backbone = backbone
        self.projector = three_layer_mlp(width, options.hidden_dim, options.output_dim, bias=True)

    def embed(self, views: list[Tensor]) -> Tensor:
        """(V, N, D)."""
        return in_full_precision(torch.stack([self.projector(self.backbone(x)) for x in views]))

    def forward(self, batch: Batch) -> Tensor:
        """λ · SIGReg + (1 − λ) · each view's distance from the mean of the full-size views."""
        z = self.embed(batch.queries)
        # A mixed view is no one image's target, so the unmixed ones cost another pass.
        full_size = self.embed(batch.keys) if batch.is_mixed else z[: len(batch.keys)]
        centres = full_size.mean(dim=0)  # (N, D), with gradient
        distances = [batch.view_loss(v, squared_error, z[v], centres) for v in range(len(z))]
        with torch.autocast(z.device.type, enabled=False):  # it compares means that nearly cancel
            regulariser = sigreg(z, self.options.directions)
        weight = self.options.sigreg_weight
        return weight * regulariser + (1 - weight) * torch.stack(distances).mean()


def sigreg(z: Tensor, directions: int) -> Tensor:
    """How far each view's embeddings are from a standard Gaussian, along new random directions.

    Along each, this is the Epps–Pulley statistic, N ∫ |φ(t) − g(t)|² g(t) dt. Here φ(t), the mean
    of exp(itx), is the batch's characteristic function, and g(t) = exp(−t² / 2) is the Gaussian's.
    """
    _, count, width = z.shape
    x = z @ normalize(torch.randn(width, directions, device=z.device, dtype=z.dtype), dim=0)
    t = torch.linspace(0, LARGEST_FREQUENCY, FREQUENCIES, device=z.device, dtype=z.dtype)
    g = torch.exp(-t.square() / 2)
    tx = x[..., None] * t  # (V, N, directions, T)
    error = (tx.cos().mean(dim=1) - g).square() + tx.sin().mean(dim=1).square()
    return count * 2 * torch.trapezoid(error * g, t).mean()  # doubled, for the negative t
