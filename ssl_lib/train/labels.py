"""`ssl.label_fraction`: which training images keep their labels."""

import numpy as np

from ssl_lib.caches.arrays import UNLABELLED
from ssl_lib.errors import InputError


def kept_labels(labels: np.ndarray, fraction: float) -> np.ndarray | None:
    """The training split's labels with the rest hidden, or None if none is kept.

    The split is shuffled so that its every prefix is stratified. Keeping a prefix therefore also
    makes a smaller fraction's images a subset of a larger one's.
    """
    if fraction == 0:
        return None
    labelled = np.flatnonzero(labels != UNLABELLED)
    if not len(labelled):
        raise InputError(f"ssl.label_fraction is {fraction:g}, but the images have no labels.")
    kept = labels.copy()
    kept[labelled[max(1, round(fraction * len(labelled))) :]] = UNLABELLED
    return kept
