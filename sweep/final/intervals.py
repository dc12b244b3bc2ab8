"""95% intervals over seeds: Student's for a mean, and Welch's for a difference."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, variance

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
