"""How often a verdict is wrong, in simulations, and which encoder the answer names."""

import numpy as np
import pytest

from sweep.final.intervals import Sample
from sweep.final.scores import Figure
from tests.support.simulated import comparisons_of, sample_of, simulate

RUNS = 400
AT_MOST = 0.05 + 2 * (0.05 * 0.95 / RUNS) ** 0.5  # 5%, with the simulation's own error
TWO = ("0000", "baseline")
FROZEN = ("0000", "reference:download")
SEVERAL = ("0000", "0001", "0002", "0003", "baseline", "reference:download")


def with_a_class_in(groups):
    """Of 20 groups with one label each, as patients have."""
    numbers = np.arange(1000) // 50
    return Sample(np.where(numbers < groups, 2, numbers % 2), numbers)


def share_with_any_verdict(names, seeds, sample, metric="knn_top1", **more):
    rng, found = np.random.default_rng(seeds), 0
    for _ in range(RUNS):
        right = simulate(rng, dict.fromkeys(names, 0.75), seeds, sample, **more)
        comparisons = comparisons_of(right, sample, metric)
        assert len(comparisons.pairs) == (8 if names == SEVERAL else 1)
        found += any(comparisons.gain(*pair).sign for pair in comparisons.pairs)
    return found / RUNS


@pytest.mark.parametrize("names", [TWO, FROZEN, SEVERAL], ids=["two", "frozen", "several"])
@pytest.mark.parametrize("images", [300, 4000])
@pytest.mark.parametrize("seeds", [2, 3, 10])
def test_equal_encoders_rarely_get_any_verdict(names, images, seeds):
    assert share_with_any_verdict(names, seeds, sample_of(images)) <= AT_MOST


@pytest.mark.parametrize(
    ("sample", "more"),
    [
        (sample_of(1200, group_size=60), {}),
        (sample_of(240, group_size=60), {}),
        (sample_of(600, shares=(0.85, 0.1, 0.05)), {"metric": "knn_balanced"}),
        (sample_of(4000), {"seed_deviation": 0.015}),
        *((with_a_class_in(groups), {"metric": "knn_balanced"}) for groups in (1, 2, 3)),
        (Sample(np.arange(100), np.arange(100)), {"metric": "knn_balanced"}),
    ],
)
def test_nor_do_they_in_harder_cases(sample, more):
    assert share_with_any_verdict(TWO, 3, sample, **more) <= AT_MOST


def test_nor_do_they_when_true_verdicts_pass_their_error_rate_on():
    rng, sample, found = np.random.default_rng(0), sample_of(1000), 0
    for _ in range(RUNS):
        right = simulate(rng, dict.fromkeys(SEVERAL, 0.7) | {"0000": 0.9}, 3, sample)
        comparisons = comparisons_of(right, sample)
        found += any(comparisons.gain(*pair).sign for pair in comparisons.pairs[5:])
    levels = [comparisons.gain(*pair).level for pair in comparisons.pairs[:6]]
    assert levels == pytest.approx([0.96 - n * 0.01 / 7 for n in range(6)])
    assert found / RUNS <= AT_MOST


@pytest.mark.parametrize("names", [TWO, FROZEN, SEVERAL], ids=["two", "frozen", "several"])
def test_a_gain_of_three_points_is_found_four_times_in_five(names):
    rng, sample, found = np.random.default_rng(0), sample_of(4000), 0
    for _ in range(RUNS):
        right = simulate(rng, dict.fromkeys(names, 0.75) | {"0000": 0.78}, 3, sample)
        found += comparisons_of(right, sample).decide("0000")["verdict"] == "better"
    assert found / RUNS >= 0.8


def test_the_detectable_gain_is_found_about_four_times_in_five():
    rng, sample = np.random.default_rng(0), sample_of(1000)

    def answer(gain):
        right = simulate(rng, {"0000": 0.7 + gain, "baseline": 0.7}, 5, sample, 0.01)
        return comparisons_of(right, sample).decide("0000")

    detectable = np.mean([answer(0)["detectable"] for _ in range(50)])
    assert 0.75 < np.mean([answer(detectable)["verdict"] == "better" for _ in range(RUNS)]) < 0.9


def first(*accuracies):
    return np.arange(1000) < 1000 * np.array(accuracies)[:, None]


@pytest.mark.parametrize(
    ("trial", "kind", "expected"),
    [
        ((0.6, 0.9), "given", ("0000", "better")),
        ((0.9, 0.5), "given", ("reference:rival", "worse")),
        ((0.6, 0.701), "given", ("reference:rival", "unclear")),
        ((0.9, 0.701), "given", ("0000", "unclear")),
        ((0.6, 0.701), "untrained", ("0000", "unclear")),
    ],
)
def test_the_rival_is_the_best_on_selection_and_is_taken_unless_beaten(trial, kind, expected):
    right = {"0000": first(trial[1]), "reference:lucky": first(0.99), "reference:rival": first(0.7)}
    selection = dict(zip(right, (trial[0], 0.7, 0.8), strict=True))
    kinds = {"reference:rival": kind}
    answer = comparisons_of(right, sample_of(1000), selection=selection, kinds=kinds).decide("0000")
    assert (answer["use"], answer["verdict"], answer["versus"]) == (*expected, "reference:rival")


def test_the_majority_class_can_win_but_is_never_taken():
    right = {"0000": first(0.5), "reference:majority": first(0.7)}
    answer = comparisons_of(right, sample_of(1000)).decide("0000")
    assert (answer["use"], answer["verdict"]) == ("0000", "worse")


def test_a_diverged_seed_counts_as_guessing():
    right = {"0000": first(0.9, 0.9), "baseline": first(0.8, 0.8, 0.8)}
    right["reference:majority"], low = first(0.3), {"reference:majority": 0.3}
    whole = comparisons_of(right, sample_of(1000), selection=low)
    damaged = comparisons_of(right, sample_of(1000), selection=low, diverged={"0000": 1})
    assert damaged.scores.values("0000", Figure("knn_top1")) == pytest.approx([0.9, 0.9, 0.3])
    assert whole.decide("0000")["verdict"] == "better"
    assert damaged.decide("0000")["gain"] == pytest.approx(-0.1)


def decision(accuracies, selection, **more):
    right = {name: first(value) for name, value in accuracies.items()}
    selection = dict(zip(right, selection, strict=True))
    return comparisons_of(right, sample_of(1000), selection=selection, **more).decide("0000")


def test_a_better_encoder_is_taken_although_a_floor_leads_on_selection():
    tested = {"0000": 0.6, "baseline": 0.8, "reference:untrained": 0.66}
    assert decision(tested, (0.5, 0.5, 0.7))["use"] == "baseline"
    tested = {"0000": 0.6, "reference:majority": 0.6, "reference:download": 0.7}
    assert decision(tested, (0.5, 0.7, 0.6))["use"] == "reference:download"


def test_beating_a_rival_but_not_the_majority_class_is_no_win():
    tested = {"0000": 0.6, "reference:majority": 0.6, "reference:untrained": 0.4}
    answer = decision(tested, (0.7, 0.5, 0.6))
    assert (answer["verdict"], answer["beats_majority"]) == ("unclear", False) and answer["low"] > 0
