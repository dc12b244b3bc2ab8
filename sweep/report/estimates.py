"""How estimates and their intervals are written."""

from collections.abc import Iterable

from sweep.final.intervals import Estimate
from sweep.report.stored import StoredSweep
from sweep.terminal import count


def points(value: float) -> str:
    return f"{round(100 * value, 1) + 0:+.1f}".replace("-", "−")


def span(estimate: Estimate) -> str:
    estimate = estimate.within(-1, 1)
    assert estimate.low is not None and estimate.high is not None
    return f"{bound(estimate.low)} to {bound(estimate.high)}"


def bound(value: float) -> str:
    """One that rounds to 0 keeps its sign, which decides the verdict."""
    return f"{100 * value:+.1f}".replace("-", "−")


def percent(estimate: Estimate | None) -> str:
    """An interval that reaches 0 or 100 is given by its ends."""
    if estimate is None:
        return "–"
    estimate = estimate.within(0, 1)
    mean, low, high = f"{100 * estimate.mean:.1f}", estimate.low, estimate.high
    if low is None or high is None:
        return mean
    if 0 < low < high < 1:
        return f"{mean} ± {100 * (high - estimate.mean):.1f}"
    return f"{mean} ({100 * low:.0f}–{100 * high:.0f})"


def difference(gain: Estimate | None) -> str:
    if gain is None:
        return "–"
    return points(gain.mean) + ("" if gain.low is None else f" ({span(gain)})")


def verdict(gain: Estimate | None) -> str:
    if gain is None or gain.low is None:
        return "no interval" if gain else "–"
    return {1: "better", -1: "worse", 0: "cannot tell apart"}[gain.sign]


def coverage(sweep: StoredSweep, estimates: Iterable[Estimate | None]) -> str:
    """What these intervals are over, as in "over the seeds only"."""
    images = f"the test {'groups' if sweep.data.get('groups') else 'images'}"
    wordings = {
        "seeds and images": f"over the seeds and {images}",
        "images": f"over {images} only",
        "seeds": "over the seeds only",
    }
    kinds = {each.covers for each in estimates if each}
    if not (found := [kind for kind in wordings if kind in kinds]):
        return "over the seeds only" if not sweep.scores.samples else wordings["images"]
    exceptions = {
        "images": f", or {wordings['images']} where there is one seed or a frozen encoder",
        "seeds": f", or {wordings['seeds']} where single predictions were not kept",
    }
    return wordings[found[0]] + "".join(exceptions[kind] for kind in found[1:])


def about_means(sweep: StoredSweep, estimates: Iterable[Estimate | None]) -> str:
    if not (with_intervals := [each for each in estimates if each and each.covers]):
        return "In percent, with no intervals."
    return f"In percent, with 95% intervals {coverage(sweep, with_intervals)}."


def about_gains(sweep: StoredSweep, gains: Iterable[Estimate | None]) -> str:
    text = f"Differences are in points, with 95% intervals {coverage(sweep, gains)}"
    if not sweep.scores.samples:
        return f"{text}, which are not corrected for their number."
    pairs = len(sweep.comparisons.pairs)
    return (
        f"{text}, widened to allow for {count(pairs, 'comparison')}." if pairs > 1 else f"{text}."
    )
