"""Accuracy, plain or balanced. The balanced one is the mean of the classes' recalls."""

import numpy as np


def class_weights(labels: np.ndarray) -> np.ndarray:
    """A weight for each image, with which every class counts alike. Their mean is 1."""
    sizes = np.bincount(labels)
    return len(labels) / (np.count_nonzero(sizes) * sizes[labels])


def accuracy(right: np.ndarray, labels: np.ndarray, balanced: bool = False) -> float:
    """`right` says whether each image was classified correctly."""
    if not balanced:
        return int(right.sum()) / len(right)
    sizes = np.bincount(labels)
    return float(np.mean(np.bincount(labels, right)[sizes > 0] / sizes[sizes > 0]))
