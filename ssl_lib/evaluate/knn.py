"""Weighted nearest neighbours: Wu et al., 2018, arXiv:1805.01978."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

QUERIES_AT_ONCE = 1024


def knn_predict(
    queries: Tensor, bank: Tensor, bank_labels: Tensor, k: int, temperature: float
) -> Tensor:
    """Each query's class, by a vote of the k features of the bank that are closest in angle."""
    # With more neighbours than a class has members, the right class could be outvoted.
    k = min(k, len(bank) // len(bank_labels.unique()))
    bank, classes = normalize(bank), int(bank_labels.max()) + 1
    predictions = []
    for chunk in normalize(queries).split(QUERIES_AT_ONCE):
        similarity, neighbours = (chunk @ bank.T).topk(k)
        weights = (similarity / temperature).softmax(dim=1)  # ∝ exp(·), and cannot overflow
        votes = chunk.new_zeros(len(chunk), classes)
        predictions.append(votes.scatter_add_(1, bank_labels[neighbours], weights).argmax(dim=1))
    return torch.cat(predictions)
