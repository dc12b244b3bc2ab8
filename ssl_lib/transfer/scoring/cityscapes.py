"""Cityscapes' average precision of masks, by the rules of its scripts.

Their package is not a dependency, because it would install the obsolete `typing` backport.
"""

from collections.abc import Sequence

import numpy as np

from ssl_lib.io.heartbeat import beating
from ssl_lib.transfer.data.benchmark import Benchmark, Photo, Thing
from ssl_lib.transfer.data.cityscapes import COUNTED, FIRST_INSTANCE, UNSCORED, Frame
from ssl_lib.transfer.scoring.coco import summary
from ssl_lib.transfer.scoring.voc import HIT, IGNORED, MISS

THRESHOLDS = np.arange(0.5, 1, 0.05)  # with the scripts' rounding, which decides ties
SMALLEST = 100  # pixels of an object that must be found


def cityscapes_figures(benchmark: Benchmark, found: Sequence[Sequence[Thing]]) -> dict[str, float]:
    matched = [*map(matches, beating(benchmark.test), found)]
    counts, by_frame = [each for each, _ in matched], [each for _, each in matched]
    outcomes, things = np.hstack(by_frame), [thing for each in found for thing in each]
    labels, scores = np.array([x.label for x in things]), np.array([x.score for x in things])
    precision = np.full((len(THRESHOLDS), len(COUNTED)), np.nan)
    for label, objects in enumerate(np.sum(counts, axis=0)):
        for threshold, row in enumerate(outcomes if objects else ()):
            counted = (labels == label) & (row != IGNORED)
            precision[threshold, label] = average_precision(row[counted], scores[counted], objects)
    return summary(precision)


def matches(frame: Photo, found: Sequence[Thing]) -> tuple[np.ndarray, np.ndarray]:
    """How many objects of each class must be found, and the outcomes: (thresholds, detections)."""
    assert isinstance(frame, Frame)
    (pixels, classes), size = frame.instances(), frame.size()
    numbers, labels = np.array([*classes], int), np.array([*classes.values()], int)
    areas = np.bincount(pixels.ravel())[numbers]
    # The scripts count a small group's pixels twice, and so must we.
    excuses = (numbers < FIRST_INSTANCE).astype(int) + (areas < SMALLEST)
    outcomes = np.full((len(THRESHOLDS), len(found)), IGNORED)
    taken = np.zeros((len(THRESHOLDS), len(numbers)), bool)
    for index, thing in sorted(enumerate(found), key=lambda each: -each[1].score):
        if not (covered := pixels[thing.mask(size)]).size:
            continue
        shared = np.bincount(covered, minlength=numbers.max(initial=0) + 1)[numbers]
        shared *= labels == thing.label
        close = shared / (areas + covered.size - shared) > THRESHOLDS[:, None]
        required = close & (excuses == 0)  # above an IoU of a half, there is at most one
        excused = (np.isin(covered, UNSCORED).sum() + shared @ excuses) / covered.size > THRESHOLDS
        outcomes[required.any(axis=1) | ~(close.any(axis=1) | excused), index] = MISS
        outcomes[(required & ~taken).any(axis=1), index] = HIT
        taken |= required
    return np.bincount(labels[excuses == 0], minlength=len(COUNTED)), outcomes


def average_precision(hits: np.ndarray, scores: np.ndarray, objects: int) -> float:
    """By trapezoids, from precision 1 at recall 0, with a point for each distinct score."""
    _, rank, ties = np.unique(-scores, return_inverse=True, return_counts=True)
    right = np.bincount(rank, hits).cumsum()
    return np.trapezoid([1, *right / ties.cumsum()], [0, *right / objects])
