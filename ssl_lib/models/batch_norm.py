"""Finding a backbone's batch norm (BN) layers, and splitting their batches as MoCo needs."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm

from ssl_lib.errors import InputError

SMALLEST_PART = 4  # with 2 small images, gradients are hundreds of times too large
WITH_ACTIVATION = "timm.layers.norm_act.BatchNormAct2d"


class SplitBatchNorm(nn.BatchNorm2d):
    """BN as it would be on several GPUs, each of which normalises its own part of the batch."""

    splits: int

    def forward(self, input: Tensor) -> Tensor:
        if not self.training:
            return activated(self, super().forward(input))
        parts = input.split(self.parts(len(input)))
        state = self.running_mean, self.running_var, self.weight, self.bias
        normalized = [batch_norm(x, *state, True, self.momentum or 0, self.eps) for x in parts]
        return activated(self, torch.cat(normalized))

    def parts(self, images: int) -> list[int]:
        splits = max(1, min(self.splits, images // SMALLEST_PART))
        return [(images + index) // splits for index in range(splits)]


def activated(layer: nn.Module, normalized: Tensor) -> Tensor:
    """timm's `BatchNormAct2d` holds its dropout and its activation, as its only children."""
    for child in layer.children():
        normalized = child(normalized)
    return normalized


def split_norms(network: nn.Module, splits: int) -> nn.Module:
    """Makes each BN layer a `SplitBatchNorm` in place, with its state and its keys."""
    for layer in batch_norm_layers(network, "Shuffled BN"):
        layer.__class__ = SplitBatchNorm
        layer.splits = splits  # type: ignore[assignment]
    return network


def batch_norm_layers(network: nn.Module, purpose: str) -> list[nn.BatchNorm2d]:
    """Refuses any kind of BN that `purpose` could only get wrong or leave out."""
    layers = []
    for name, layer in network.named_modules():
        if not isinstance(layer, nn.modules.batchnorm._BatchNorm):
            continue
        is_standard = layer.affine and layer.track_running_stats and layer.momentum
        is_timms = f"{type(layer).__module__}.{type(layer).__name__}" == WITH_ACTIVATION
        if not (is_standard and (is_timms or type(layer) in (nn.BatchNorm2d, SplitBatchNorm))):
            raise InputError(
                f"model.backbone: {purpose} supports only nn.BatchNorm2d with weights and running "
                f"statistics, and the layer {name} is {layer}."
            )
        layers.append(cast(nn.BatchNorm2d, layer))
    return layers
