"""Few-shot evaluation: which labelled images are kept, when there are only so many a class."""

from collections.abc import Iterable

import numpy as np

DRAWS = 5  # few labels give a noisy figure, so it is the mean over several choices of them
PROBE_C = 1.0  # fixed, since choosing it would spend the selection split's labels


def usable_shots(shots: Iterable[int], labels: Iterable[int]) -> list[int]:
    """Those that leave some label out. `labels` are the labelled training images'."""
    largest = np.bincount(np.fromiter(labels, int)).max()
    return [each for each in shots if each < largest]


def draw_shots(labels: np.ndarray, shots: int, draw: int) -> np.ndarray:
    """The places of that many images of each class, or of all of a class that has fewer.

    Every encoder gets the same ones, and a draw of more shots includes that of fewer.
    """
    order = np.lexsort((np.random.default_rng(draw).random(len(labels)), labels))
    rank = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return np.sort(order[rank < shots])
