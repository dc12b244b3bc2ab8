"""MAE: He et al., "Masked Autoencoders Are Scalable Vision Learners", 2021, arXiv:2111.06377.

The encoder keeps its own position embedding, so that it can start from any ViT's weights.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import pixel_unshuffle

from ssl_lib.augment.batch import Batch, in_full_precision
from ssl_lib.config.declare import setting
from ssl_lib.errors import InputError
from ssl_lib.methods.base import Method
from ssl_lib.models.backbone import Backbone

HEAD_WIDTH = 32  # of each of the decoder's attention heads


class Mae(Method):
    class Options(Method.Options):
        mask_ratio: float = setting(0.75, "Share of the patches that are hidden", gt=0, lt=1)
        hidden_dim: int = setting(512, "Width of the decoder", ge=32, le=8192, multiple_of=32)
        decoder_depth: int = setting(8, "Blocks in the decoder", ge=1, le=64)
        normalize_pixels: bool = setting(True, "Standardise each patch that is to be predicted")

    defaults: ClassVar[Mapping[str, Any]] = {
        "model.backbone": "vit_small_patch16_224",
        "ssl.num_views": 1,
        "augment.crop_min_area": 0.2,
        "augment.jitter_prob": 0.0,
        "augment.greyscale_prob": 0.0,
        "augment.blur_prob": 0.0,
        "augment.blur_prob_second": None,
        "train.optimizer": "adamw",
        "train.lr": 1.5e-4,
        "train.weight_decay": 0.05,
        "train.warmup": 0.05,
    }
    min_views = 1
    suits_knn = False
    loss_scale_options = ("mask_ratio", "normalize_pixels")
    passes_per_view = 2

    backbone: Backbone

    def __init__(self, backbone: Backbone, width: int, options: Options) -> None:
        super().__init__()
        self.options, self.backbone, self.patch_size = options, backbone, backbone.size_multiple
        self.decoder = Decoder(width, options, pixels=backbone.bands * self.patch_size**2)

    def forward(self, batch: Batch) -> Tensor:
        # A mixed view is an image like any other, and is its own target.
        return torch.stack([self.reconstruction_loss(view) for view in batch.queries]).mean()

    def reconstruction_loss(self, view: Tensor) -> Tensor:
        target = self.patches(view)  # (N, L, P)
        images, patches, _ = target.shape
        order = torch.rand(images, patches, device=view.device).argsort(dim=1)
        seen = min(max(1, int(patches * (1 - self.options.mask_ratio))), patches - 1)
        tokens = self.backbone.visible_tokens(view, order[:, :seen])
        predicted = self.decoder(tokens, order, seen)  # (N, L − seen, P)
        hidden = target.take_along_dim(order[:, seen:, None], dim=1)
        return (in_full_precision(predicted) - hidden).square().mean()

    def patches(self, view: Tensor) -> Tensor:
        """The bands of each patch. Depth is only an input, since it may have been dropped."""
        patches = pixel_unshuffle(view[:, : self.backbone.bands], self.patch_size).flatten(2).mT
        if not self.options.normalize_pixels:
            return patches
        variance, mean = torch.var_mean(patches, dim=2, keepdim=True)
        return (patches - mean) / (variance + 1e-6).sqrt()

    @classmethod
    def check(cls, config: Any) -> None:
        if not (patch_size := config.model.architecture.load().patch_size):
            raise InputError(
                f"mae hides patches from a plain ViT, and {config.model.backbone} is not one. "
                "Set model.backbone to one such as vit_small_patch16_224."
            )
        share = config.train.start_size
        share *= config.augment.small_crop_size if config.augment.small_crops else 1
        if config.data.crop_size * share < 2 * patch_size:
            raise InputError(f"mae needs views of at least two {patch_size} px patches a side.")


class Decoder(nn.Module):
    def __init__(self, encoder_width: int, options: Mae.Options, pixels: int) -> None:
        super().__init__()
        width = options.hidden_dim
        self.embed = nn.Linear(encoder_width, width)
        self.mask_token = nn.Parameter(0.02 * torch.randn(width))
        self.blocks = nn.Sequential(*(block(width) for _ in range(options.decoder_depth)))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, pixels))

    def forward(self, tokens: Tensor, order: Tensor, seen: int) -> Tensor:
        """Predicts the patches `order[:, seen:]`. Attention needs no order, so none is restored."""
        (images, patches), tokens = order.shape, self.embed(tokens)
        masks = self.mask_token.expand(images, patches - seen, -1)
        placed = torch.cat([tokens[:, -seen:], masks], dim=1) + positions(order, masks.shape[2])
        decoded = self.blocks(torch.cat([tokens[:, :-seen], placed], dim=1))
        return self.head(decoded[:, seen - patches :])


def block(width: int) -> nn.Module:
    layout = {"dropout": 0.0, "activation": "gelu", "batch_first": True, "norm_first": True}
    return nn.TransformerEncoderLayer(width, width // HEAD_WIDTH, 4 * width, **layout)  # type: ignore[arg-type]


def positions(patches: Tensor, width: int) -> Tensor:
    """(N, L) patch numbers on a square grid → (N, L, width) sines and cosines of their places."""
    side = round(patches.shape[1] ** 0.5)
    frequencies = 1e-4 ** (torch.arange(width // 4, device=patches.device) / (width // 4))
    angles = [place[..., None] * frequencies for place in (patches % side, patches // side)]
    return torch.cat([wave(each) for each in angles for wave in (torch.sin, torch.cos)], dim=2)
