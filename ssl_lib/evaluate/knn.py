"""Weighted nearest neighbours: Wu et al., 2018, arXiv:1805.01978."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ssl_lib.config.settings import Config
from ssl_lib.io.heartbeat import beat

QUERIES_AT_ONCE, BANK_AT_ONCE = 1024, 32768  # their similarities take 134 MB

Bank = Tensor | Iterable[Tensor]  # it may come in parts, from any device; one is held at a time
Neighbours = tuple[Tensor, Tensor]  # their similarities and their rows in the bank, nearest first


def knn_predict(
    queries: Tensor,
    bank: Bank,
    bank_labels: Tensor,
    k: int,
    temperature: float,
    balanced: bool = False,
    caps_by_class: bool = True,
) -> Tensor:
    """Each query's class, by a vote of the k features of the bank that are closest in angle.

    With more voters than a class has members, the right class could be outvoted. So k is at most
    the mean size of a class and, with `caps_by_class`, the size of the nearest neighbour's.
    A `balanced` vote is divided by the size of its class.
    """
    sizes, predictions = bank_labels.bincount(), []
    k = min(k, len(bank_labels) // len(bank_labels.unique()))
    for similarity, rows in nearest(queries, bank, k):
        labels = bank_labels[rows]  # (queries, k)
        weights = (similarity / temperature).softmax(dim=1)  # ∝ exp(·), and cannot overflow
        if caps_by_class:
            weights *= torch.arange(rows.shape[1], device=rows.device) < sizes[labels[:, :1]]
        if balanced:
            weights /= sizes[labels]
        votes = weights.new_zeros(len(weights), len(sizes))
        predictions.append(votes.scatter_add_(1, labels, weights).argmax(dim=1))
    return torch.cat(predictions)


def nearest(queries: Tensor, bank: Bank, k: int) -> list[Neighbours]:
    """Of each chunk of the queries."""
    chunks = normalize(queries).split(QUERIES_AT_ONCE)
    found = [(x.new_empty(len(x), 0), x.new_empty(len(x), 0, dtype=torch.long)) for x in chunks]
    start = 0
    for part in bank.split(BANK_AT_ONCE) if isinstance(bank, Tensor) else bank:
        beat()
        part = normalize(part.to(queries.device))
        for number, chunk in enumerate(chunks):
            similarity, rows = (chunk @ part.T).topk(min(k, len(part)))
            found[number] = merged(found[number], (similarity, rows + start), k)
        start += len(part)
    return found


def merged(old: Neighbours, new: Neighbours, k: int) -> Neighbours:
    similarity, rows = (torch.cat(pair, dim=1) for pair in zip(old, new, strict=True))
    similarity, kept = similarity.topk(min(k, similarity.shape[1]))
    return similarity, rows.gather(1, kept)


def knn_classes(queries: Tensor, bank: Bank, bank_labels: np.ndarray, config: Config) -> np.ndarray:
    """`knn_predict` with a sweep's settings. Version 0.1.0 did not cap k by class."""
    settings, labels = config.eval, torch.from_numpy(bank_labels).to(queries.device)
    vote = settings.knn_k, settings.knn_temperature, settings.is_balanced
    return knn_predict(queries, bank, labels, *vote, not config.data.is_first_release).cpu().numpy()
