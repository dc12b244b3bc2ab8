"""Means over corruptions, and intervals over seeds and images."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import balanced_accuracy_score

from sweep.final.intervals import Estimate, Sample, Scores, difference_of, jackknife, mean_of
from sweep.final.scores import Figure, FinalScores
from sweep.report.estimates import percent
from tests.support.simulated import sample_of


@pytest.mark.parametrize("seed", range(20))
def test_intervals_over_seeds_alone_match_scipys(seed):
    rng = np.random.default_rng(seed)
    a, b = (rng.normal(0.5, rng.uniform(0.001, 0.02), rng.integers(2, 9)).tolist() for _ in "ab")
    own, gain = mean_of(Scores(a)), difference_of(Scores(a), Scores(b))
    assert (own.low, own.high) == pytest.approx(stats.ttest_1samp(a, 0).confidence_interval())
    welch = stats.ttest_ind(a, b, equal_var=False)
    assert (gain.low, gain.high) == pytest.approx(welch.confidence_interval())
    assert gain.sign == np.sign(welch.statistic) * (welch.pvalue < 0.05)
    assert own.covers == gain.covers == "seeds"


def test_a_hand_worked_interval_and_the_cases_that_have_none():
    assert mean_of(Scores([0.5, 0.6, 0.7])).high == pytest.approx(0.6 + 0.4303 / 3**0.5, abs=1e-4)
    assert mean_of(Scores([0.5])) == Estimate(0.5)
    for a, b in ([0.75], [0.2, 0.3]), ([0.75, 0.75], [0.25, 0.25]):
        assert difference_of(Scores(a), Scores(b)) == Estimate(0.5)
    one_group = sample_of(10, group_size=10)
    assert mean_of(Scores([0.5], one_group, np.arange(10) % 2)) == Estimate(0.5)


def test_an_interval_never_leaves_the_scale():
    assert percent(mean_of(Scores([0.166, 0.552]))) == "35.9 (0–100)"


def test_two_frozen_encoders_get_the_paired_t_interval_over_their_images():
    rng, sample = np.random.default_rng(0), sample_of(4000)
    ours = 1.0 * (rng.random(4000) < 0.7)
    theirs = np.where(rng.random(4000) < 0.2, 1 - ours, ours)
    gain = difference_of(*(Scores([each.mean()], sample, each) for each in (ours, theirs)))
    expected = stats.ttest_rel(ours, theirs).confidence_interval()
    assert (gain.low, gain.high) == pytest.approx(expected, abs=1e-4) and gain.covers == "images"


@pytest.mark.parametrize("is_balanced", [False, True])
def test_the_jackknife_is_that_of_leaving_out_each_group_in_turn(is_balanced):
    rng = np.random.default_rng(0)
    labels, groups = rng.choice(3, 300, p=(0.7, 0.2, 0.1)), rng.integers(12, size=300)
    guesses = np.where(rng.random(300) < groups / 12, labels, (labels + 1) % 3)
    score = balanced_accuracy_score if is_balanced else lambda a, b: np.mean(a == b)
    without = [score(labels[groups != n], guesses[groups != n]) for n in range(12)]
    two_images = 2 / (3 * np.bincount(labels).min() if is_balanced else 300) ** 2
    found = jackknife(1.0 * (guesses == labels), Sample(labels, groups), is_balanced)
    assert found.variance == pytest.approx(11 * np.var(without) + two_images)


def test_an_interval_says_whether_seeds_or_images_limit_it():
    right = np.arange(400) % 2 * 1.0
    steady, noisy = (
        mean_of(Scores([0.5 - x, 0.5, 0.5 + x], sample_of(400), right)) for x in (0, 0.1)
    )
    assert (steady.seeds_limit, noisy.seeds_limit) == (False, True)
    assert steady.covers == "seeds and images" and steady.high - 0.5 > 1.96 * 0.025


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
    weather = ["snow", "frost", "fog", "brightness"]
    whole = FinalScores({"corruptions": weather, "severities": [1, 2, 3, 4, 5]}, rows)
    assert {f.group for f in whole.figures if f.group and whole.is_complete(f)} == {"weather"}
