"""Losses that several methods share."""

from torch import Tensor
from torch.nn.functional import cosine_similarity


def negative_cosine(predictions: Tensor, targets: Tensor) -> Tensor:
    return -cosine_similarity(predictions, targets)
