"""What the report's pictures of an encoder are made from: a map, neighbours and mistakes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ssl_lib.evaluate.knn import nearest

MAPPED, COMPONENTS = 500, 32  # test images, and the principal components that are kept of each
QUERIES, NEIGHBOURS, MISTAKES = 4, 5, 12
LEAST_FOR_TSNE = 16  # images; fewer are placed by their first two components


def principal_components(features: Tensor) -> list[list[float]]:
    centred = normalize(features[:MAPPED].cpu().nan_to_num()).double()
    left, sizes, _ = torch.linalg.svd(centred - centred.mean(dim=0), full_matrices=False)
    components = (left * sizes)[:, :COMPONENTS]
    return (components / components.abs().max().clamp(min=1e-9)).round(decimals=3).tolist()


def neighbours_of_first(features: Tensor, bank: Iterable[Tensor]) -> list[list[int]]:
    return nearest(features[:QUERIES], bank, NEIGHBOURS)[0][1].tolist()


def confident_mistakes(
    guesses: np.ndarray, confidence: np.ndarray, labels: np.ndarray
) -> list[dict[str, Any]]:
    wrong = np.flatnonzero((guesses != labels) & (guesses >= 0))
    return [
        {"image": int(at), "guess": int(guesses[at]), "confidence": float(confidence[at])}
        for at in wrong[np.argsort(-confidence[wrong], kind="stable")[:MISTAKES]]
    ]


def map_of(components: list[list[float]]) -> np.ndarray:
    """(N, 2), within the unit square, by t-SNE."""
    from sklearn.manifold import TSNE

    places = np.pad(components, [(0, 0), (0, 1)])
    if len(places) >= LEAST_FOR_TSNE and places.any():
        places = TSNE(perplexity=min(30, len(places) / 4), random_state=0).fit_transform(places)
    places = places[:, :2] - places[:, :2].min(axis=0)
    return places / np.maximum(places.max(axis=0), 1e-9)
