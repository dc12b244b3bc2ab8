"""Confidence intervals over the seeds and the test images together.

The variance over images is the jackknife's, which leaves out one group at a time. The variance over
each encoder's seeds is added to it, and Satterthwaite's rule gives the degrees of freedom.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, variance
from typing import NamedTuple

import numpy as np

ERROR_RATE, POWER = 0.05, 0.8
# Two or three seeds often agree by chance. So one more is assumed, that lies this far off.
SEED_DEVIATION = 0.01
NO_SPREAD = 1e-9  # what rounding leaves between means of equal accuracies


@dataclass(frozen=True, eq=False)
class Sample:
    """Test images. Encoders that share this object are compared image by image."""

    labels: np.ndarray
    groups: np.ndarray  # numbered from 0; an image that has none is a group of its own


@dataclass(frozen=True)
class Scores:
    """One encoder's figure. Without a `sample`, nothing is known of single images."""

    seeds: Sequence[float]
    sample: Sample | None = None
    right: np.ndarray | None = None  # for each image, the share of seeds and sets that got it right
    is_balanced: bool = False


@dataclass(frozen=True)
class Estimate:
    """A mean with its interval, if it has one."""

    mean: float
    low: float | None = None
    high: float | None = None
    over_seeds: bool = False
    over_images: bool = False
    level: float | None = None  # above 95% where it is one of several comparisons
    detectable: float | None = None  # the true difference that is found four times in five
    seeds_limit: bool = False  # whether more of its width comes from the seeds than the images

    @property
    def sign(self) -> int:
        """0 unless the interval lies wholly on one side of 0."""
        return 0 if self.low is None or self.high is None else (self.low > 0) - (self.high < 0)

    @property
    def covers(self) -> str | None:
        parts = ["seeds"] * self.over_seeds + ["images"] * self.over_images
        return " and ".join(parts) or None

    def within(self, least: float, most: float) -> "Estimate":
        if self.low is None or self.high is None:
            return self
        return replace(self, low=max(self.low, least), high=min(self.high, most))


class Component(NamedTuple):
    variance: float
    degrees_of_freedom: float


def mean_of(scores: Scores) -> Estimate:
    return with_interval(fmean(scores.seeds), [scores], ERROR_RATE, least=0)


def difference_of(ours: Scores, theirs: Scores, error_rate: float = ERROR_RATE) -> Estimate:
    gain = fmean(ours.seeds) - fmean(theirs.seeds)
    return with_interval(gain, [ours, theirs], error_rate, least=-1)


def with_interval(mean: float, encoders: list[Scores], error_rate: float, least: float) -> Estimate:
    """It lies between `least` and 1, unless it is over the seeds alone, as 0.1.0 stored those."""
    from scipy.special import stdtrit

    images = over_images(encoders)
    seeds = [over_seeds(x.seeds, bool(images)) for x in encoders if len(x.seeds) > 1]
    parts = images + seeds
    total = sum(part.variance for part in parts)
    has_enough = (
        all(x.degrees_of_freedom for x in images) if images else len(seeds) == len(encoders)
    )
    if not has_enough or (error := math.sqrt(total)) < NO_SPREAD:
        return Estimate(mean)

    def spread(components: list[Component]) -> float:
        return sum(each.variance**2 / each.degrees_of_freedom for each in components)

    def width(components: list[Component]) -> float:
        return sum(x.variance * stdtrit(x.degrees_of_freedom, 0.975) ** 2 for x in components)

    freedom = total**2 / spread(parts)
    half = float(stdtrit(freedom, 1 - error_rate / 2)) * error
    estimate = Estimate(
        *(mean, mean - half, mean + half),
        over_seeds=bool(seeds),
        over_images=bool(images),
        level=1 - error_rate,
        detectable=half + float(stdtrit(freedom, POWER)) * error,
        seeds_limit=bool(width(seeds) > width(images)),
    )
    return estimate.within(least, 1) if images else estimate


def over_seeds(values: Sequence[float], is_moderated: bool) -> Component:
    own, count = variance(values), len(values)
    moderated = ((count - 1) * own + SEED_DEVIATION**2) / count
    return Component((max(own, moderated) if is_moderated else own) / count, count - 1)


def over_images(encoders: list[Scores]) -> list[Component]:
    """Of the first encoder's figure, less any second one's. None if either lacks its images."""
    by_sample: dict[Sample, np.ndarray] = {}
    for sign, each in zip((1, -1), encoders, strict=False):
        if each.sample is None or each.right is None:
            return []
        by_sample[each.sample] = by_sample.get(each.sample, 0) + sign * each.right
    return [jackknife(values, x, encoders[0].is_balanced) for x, values in by_sample.items()]


def jackknife(values: np.ndarray, sample: Sample, is_balanced: bool) -> Component:
    """The variance of the images' mean value, or of the mean of their classes' means.

    Two more images count towards it, one won and one lost, so that a few images on which all agree
    do not pass for certainty. A class that lies in one group shows no variance of its own, so it is
    measured from the mean of the classes.
    """
    strata = np.unique(sample.labels * is_balanced, return_inverse=True)[1]
    sizes = np.bincount(strata)
    means = np.bincount(strata, values) / sizes
    _, cells, together = np.unique(
        sample.groups * len(sizes) + strata, return_inverse=True, return_counts=True
    )
    others = sizes[strata] - together[cells]  # of its stratum, outside its group
    residuals = values - np.where(others, means[strata], means.mean())
    shares = residuals / np.where(others, others, sizes[strata]) / len(sizes)
    changes = np.bincount(sample.groups, shares)
    spread = (len(changes) - 1) / len(changes) * float(np.sum((changes - changes.mean()) ** 2))
    freedom = degrees_of_freedom(np.bincount(sample.groups, 1 / sizes[strata]))
    return Component(spread + 2 / float(len(sizes) * sizes.min()) ** 2, freedom)


def degrees_of_freedom(weights: np.ndarray) -> float:
    """One less than the number of groups, or fewer if they differ in their weight in the mean."""
    return max(float(np.sum(weights**2) ** 2 / np.sum(weights**4)) - 1, float(len(weights) > 1))
