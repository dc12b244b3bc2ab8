"""SimCLR: Chen et al., "A Simple Framework for Contrastive Learning of Visual Representations",
2020, arXiv:2002.05709, with the three-layer head of arXiv:2006.10029."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from ssl_lib.augment.batch import Batch, in_full_precision
from ssl_lib.config.declare import setting
from ssl_lib.methods.base import Method
from ssl_lib.methods.heads import three_layer_mlp


class SimClr(Method):
    class Options(Method.Options):
        hidden_dim: int = setting(2048, "Hidden width of the projector", ge=1, le=65536)
        output_dim: int = setting(128, "Width of the embedding", ge=2, le=65536)
        temperature: float = setting(0.5, "τ, of the contrastive loss", gt=0)

    # The authors' views for ImageNet. The optimiser and τ are theirs for a small set, CIFAR-10.
    defaults: ClassVar[Mapping[str, Any]] = {
        "augment.crop_min_area": 0.08,
        "augment.brightness": 0.8,
        "augment.contrast": 0.8,
        "augment.saturation": 0.8,
        "augment.hue": 0.2,
        "augment.blur_prob": 0.5,
        "augment.blur_prob_second": None,
        "augment.solarize_prob_second": None,
        "train.optimizer": "lars",
        "train.lr": 1.0,
        "train.weight_decay": 1e-4,
        "train.warmup": 10 / 800,
    }
    loss_scale_options = ("temperature", "train.batch_size", "ssl.num_views")
    passes_per_view = 3

    def __init__(self, backbone: nn.Module, width: int, options: Options) -> None:
        super().__init__()
        self.options = options
        self.backbone = backbone
        self.projector = three_layer_mlp(width, options.hidden_dim, options.output_dim, bias=False)
        self.projector.append(nn.BatchNorm1d(options.output_dim))

    def embed(self, views: list[Tensor]) -> list[Tensor]:
        """(N, D) each, of unit length."""
        return [normalize(in_full_precision(self.projector(self.backbone(x)))) for x in views]

    def forward(self, batch: Batch) -> Tensor:
        z = self.embed(batch.queries)
        # A mixed view is no one image's positive, so the unmixed ones cost another pass.
        keys = self.embed(batch.keys) if batch.is_mixed else z[: len(batch.keys)]
        images = torch.arange(len(z[0]), device=z[0].device)
        loss = partial(self.nt_xent, keys=torch.cat(keys), key_images=images.repeat(len(keys)))
        pairs = [(q, k) for q in range(len(z)) for k in range(len(keys)) if q != k]
        return torch.stack(
            [batch.view_loss(q, loss, z[q], keys[k], images) for q, k in pairs]
        ).mean()

    def nt_xent(
        self, z: Tensor, positives: Tensor, images: Tensor, keys: Tensor, key_images: Tensor
    ) -> Tensor:
        """Equation 1: −log(κ / (κ + Σ exp(z·m / τ))), where κ = exp(z·positive / τ).

        The negatives m are the full-size views of the other images: 2N − 2 of them with two views.
        """
        z = z / self.options.temperature
        positive = (z * positives).sum(dim=1)  # (N,)
        is_same_image = images[:, None] == key_images  # (N, V·N)
        negatives = (z @ keys.T).masked_fill(is_same_image, -torch.inf).logsumexp(dim=1)  # (N,)
        return torch.logaddexp(positive, negatives) - positive
