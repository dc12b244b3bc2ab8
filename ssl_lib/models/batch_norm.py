"""BN as it would be on several GPUs, each of which normalises its own part of the batch."""

import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm

SMALLEST_PART = 4  # with 2 small images, gradients are hundreds of times too large


class SplitBatchNorm(nn.BatchNorm2d):
    def __init__(self, channels: int, splits: int) -> None:
        super().__init__(channels)
        self.splits = splits

    def forward(self, input: Tensor) -> Tensor:
        if not self.training:
            return super().forward(input)
        parts = input.split(self.parts(len(input)))
        state = self.running_mean, self.running_var, self.weight, self.bias
        return torch.cat([batch_norm(part, *state, training=True) for part in parts])

    def parts(self, images: int) -> list[int]:
        splits = max(1, min(self.splits, images // SMALLEST_PART))
        return [(images + index) // splits for index in range(splits)]


def split_norms(network: nn.Module, splits: int) -> nn.Module:
    """Replaces each BN layer in place, keeping its state and its keys."""
    for name, layer in list(network.named_modules()):
        if isinstance(layer, nn.BatchNorm2d):
            network.set_submodule(name, replacement := SplitBatchNorm(layer.num_features, splits))
            replacement.load_state_dict(layer.state_dict())
    return network
