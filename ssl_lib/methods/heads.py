"""The layers that projection and prediction heads are made of."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from ssl_lib.augment.batch import in_full_precision


def hidden_layer(inputs: int, outputs: int) -> list[nn.Module]:
    linear = nn.Linear(inputs, outputs, bias=False)  # BN would cancel a bias
    return [linear, nn.BatchNorm1d(outputs), nn.ReLU(inplace=True)]


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(*hidden_layer(inputs, hidden), nn.Linear(hidden, outputs))


def three_layer_mlp(inputs: int, hidden: int, outputs: int, *, bias: bool) -> nn.Sequential:
    """`bias` is that of the last layer."""
    return nn.Sequential(
        *hidden_layer(inputs, hidden),
        *hidden_layer(hidden, hidden),
        nn.Linear(hidden, outputs, bias=bias),
    )


def gelu_mlp(inputs: int, hidden: int, outputs: int, *, batch_norm: bool) -> nn.Sequential:
    """DINO's three layers, which start as a ViT's do."""
    layers = nn.Sequential()
    for width in inputs, hidden:
        layers.append(nn.Linear(width, hidden, bias=not batch_norm))
        layers.extend([nn.BatchNorm1d(hidden), nn.GELU()] if batch_norm else [nn.GELU()])
    layers.append(nn.Linear(hidden, outputs))
    for layer in layers:
        if isinstance(layer, nn.Linear):
            nn.init.normal_(layer.weight, std=0.02)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return layers


class CosineLayer(nn.Linear):
    """The cosine of the input with each row of weights: weight normalisation with a gain of 1."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, bias=False)

    def forward(self, z: Tensor) -> Tensor:
        with torch.autocast(z.device.type, enabled=False):  # a low temperature magnifies rounding
            return normalize(in_full_precision(z)) @ normalize(self.weight).T
