"""Losses that several methods share."""

from torch import Tensor
from torch.nn.functional import cosine_similarity


def negative_cosine(predictions: Tensor, targets: Tensor) -> Tensor:
    return -cosine_similarity(predictions, targets)


def squared_error(outputs: Tensor, targets: Tensor) -> Tensor:
    """(N,): the mean over each row's elements."""
    return (outputs - targets).square().mean(dim=1)
