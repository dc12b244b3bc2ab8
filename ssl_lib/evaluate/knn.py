"""Weighted nearest neighbours: Wu et al., 2018, arXiv:1805.01978."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ssl_lib.config.settings import Eval

QUERIES_AT_ONCE, BANK_AT_ONCE = 1024, 32768  # their similarities take 134 MB


def knn_predict(
    queries: Tensor,
    bank: Tensor | Iterable[Tensor],
    bank_labels: Tensor,
    k: int,
    temperature: float,
) -> Tensor:
    """Each query's class, by a vote of the k features of the bank that are closest in angle.

    The bank may come in parts, from any device. Only one is held at a time.
    """
    # With more neighbours than a class has members, the right class could be outvoted.
    k = min(k, len(bank_labels) // len(bank_labels.unique()))
    classes, chunks = int(bank_labels.max()) + 1, normalize(queries).split(QUERIES_AT_ONCE)
    nearest = [(x.new_empty(len(x), 0), bank_labels.new_empty(len(x), 0)) for x in chunks]
    start = 0
    for part in bank.split(BANK_AT_ONCE) if isinstance(bank, Tensor) else bank:
        part, labels = normalize(part.to(queries.device)), bank_labels[start : start + len(part)]
        start += len(part)
        for number, chunk in enumerate(chunks):
            similarity, rows = (chunk @ part.T).topk(min(k, len(part)))
            nearest[number] = merged(nearest[number], (similarity, labels[rows]), k)

    predictions = []
    for similarity, labels in nearest:
        weights = (similarity / temperature).softmax(dim=1)  # ∝ exp(·), and cannot overflow
        votes = weights.new_zeros(len(weights), classes)
        predictions.append(votes.scatter_add_(1, labels, weights).argmax(dim=1))
    return torch.cat(predictions)


def merged(old: tuple[Tensor, Tensor], new: tuple[Tensor, Tensor], k: int) -> tuple[Tensor, Tensor]:
    """The k most similar of two sets of neighbours, each given as similarities and labels."""
    similarity, labels = (torch.cat(pair, dim=1) for pair in zip(old, new, strict=True))
    similarity, kept = similarity.topk(min(k, similarity.shape[1]))
    return similarity, labels.gather(1, kept)


def knn_accuracy(
    queries: Tensor,
    labels: np.ndarray,
    bank: Tensor | Iterable[Tensor],
    bank_labels: np.ndarray,
    settings: Eval,
) -> float:
    votes = torch.from_numpy(bank_labels).to(queries.device)
    predicted = knn_predict(queries, bank, votes, settings.knn_k, settings.knn_temperature)
    return float(np.mean(predicted.cpu().numpy() == labels))
