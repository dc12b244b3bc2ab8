"""95% intervals: Student's for a mean, and Welch's for a difference."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, variance

import numpy as np

LEVEL = 0.95
NO_SPREAD = 1e-9  # what rounding leaves between means of equal accuracies


@dataclass(frozen=True)
class Estimate:
    """A mean with its interval, if it has one.

    It has none with one seed, or with seeds that agree exactly, which comes of too few test images
    and not of certainty.
    """

    mean: float
    low: float | None = None
    high: float | None = None

    @property
    def sign(self) -> int:
        """0 unless the interval lies wholly on one side of 0."""
        return 0 if self.low is None or self.high is None else (self.low > 0) - (self.high < 0)


def mean_of(values: Sequence[float]) -> Estimate:
    return with_interval(fmean(values), [values])


def difference_of(values: Sequence[float], others: Sequence[float]) -> Estimate:
    return with_interval(fmean(values) - fmean(others), [values, others])


def paired_difference(right: np.ndarray, others: np.ndarray) -> Estimate:
    """The gain in accuracy, from whether each seed (row) got each test image (column) right.

    Its variance is that over the images, which both encoders share, plus that over each one's
    seeds. Two further images count towards the first, one won and one lost, so that a few images
    on which all agree do not pass for certainty.
    """
    gains = right.mean(axis=0) - others.mean(axis=0)
    padded = np.append(gains, [1, -1])
    seeds = [each.mean(axis=1).tolist() for each in (right, others) if len(each) > 1]
    return with_interval(float(gains.mean()), [padded.tolist(), *seeds])


def with_interval(mean: float, samples: list[Sequence[float]]) -> Estimate:
    from scipy.special import stdtrit

    if min(map(len, samples)) < 2:
        return Estimate(mean)
    parts = [variance(sample) / len(sample) for sample in samples]
    if (error := math.sqrt(sum(parts))) < NO_SPREAD:
        return Estimate(mean)
    spread = sum(part**2 / (len(sample) - 1) for part, sample in zip(parts, samples, strict=True))
    half = float(stdtrit(error**4 / spread, (1 + LEVEL) / 2)) * error  # Welch–Satterthwaite
    return Estimate(mean, mean - half, mean + half)
