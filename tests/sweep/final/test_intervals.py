"""Means over corruptions, and intervals over seeds."""

import numpy as np
import pytest
from scipy import stats

from sweep.final.intervals import Estimate, difference_of, mean_of
from sweep.final.scores import Figure, FinalScores


@pytest.mark.parametrize("seed", range(20))
def test_intervals_match_scipys(seed):
    rng = np.random.default_rng(seed)
    a, b = (rng.normal(0.7, rng.uniform(0.001, 0.05), rng.integers(2, 9)).tolist() for _ in "ab")
    own, gain = mean_of(a), difference_of(a, b)
    assert (own.low, own.high) == pytest.approx(stats.ttest_1samp(a, 0).confidence_interval())
    welch = stats.ttest_ind(a, b, equal_var=False)
    assert (gain.low, gain.high) == pytest.approx(welch.confidence_interval())
    assert gain.sign == np.sign(welch.statistic) * (welch.pvalue < 0.05)


def test_a_hand_worked_interval_and_the_cases_that_have_none():
    assert mean_of([0.5, 0.6, 0.7]).high == pytest.approx(0.6 + 4.303 * 0.1 / 3**0.5, abs=1e-4)
    assert mean_of([0.5]) == Estimate(0.5)
    for a, b in ([0.75], [0.2, 0.3]), ([0.75, 0.75], [0.25, 0.25]):
        assert difference_of(a, b) == Estimate(0.5) and difference_of(a, b).sign == 0


def test_a_mean_is_of_whole_seeds_and_knows_when_it_is_of_a_part():
    values = {("fog", 1): 0.8, ("fog", 5): 0.4, ("spatter", 1): 0.3, ("spatter", 5): 0.1}
    rows = [
        {"trial": "0", "seed": seed, "depth": "none", "metric": "top1", "value": value + seed / 10}
        | {"benchmark": "c", "corruption": corruption, "severity": severity}
        for seed in (0, 1, 2)
        for (corruption, severity), value in values.items()
    ]
    means = FinalScores({"corruptions": ["fog", "spatter"], "severities": [1, 5]}, rows[:-1])
    assert means.values("0", Figure("top1", "c", "all")) == pytest.approx([0.4, 0.5])
    assert means.values("0", Figure("top1", "c", "usual")) == pytest.approx([0.6, 0.7, 0.8])
    assert means.values("0", Figure("top1", "c", "all", severity=1)) == pytest.approx(
        [0.55, 0.65, 0.75]
    )
    assert means.of("0", Figure("top1", "c", "noise")) is None
    assert not any(means.is_complete(figure) for figure in means.figures if figure.group)
    whole = FinalScores(
        {"corruptions": ["snow", "frost", "fog", "brightness"], "severities": [1, 2, 3, 4, 5]}, []
    )
    assert [f.group for f in whole.figures if f.group and whole.is_complete(f)] == ["weather"] * 6
