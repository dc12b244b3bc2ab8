"""Pieces that several methods share."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity


def hidden_layer(inputs: int, outputs: int) -> list[nn.Module]:
    linear = nn.Linear(inputs, outputs, bias=False)  # BN would cancel a bias
    return [linear, nn.BatchNorm1d(outputs), nn.ReLU(inplace=True)]


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(*hidden_layer(inputs, hidden), nn.Linear(hidden, outputs))


def negative_cosine(predictions: Tensor, targets: Tensor) -> Tensor:
    return -cosine_similarity(predictions, targets)


@torch.no_grad()
def ema_update(slow: nn.Module, fast: nn.Module, momentum: float) -> None:
    """slow ← momentum · slow + (1 − momentum) · fast, for each parameter."""
    torch._foreach_lerp_([*slow.parameters()], [*fast.parameters()], 1 - momentum)
