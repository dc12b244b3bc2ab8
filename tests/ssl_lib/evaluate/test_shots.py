import numpy as np
import pytest

from ssl_lib.evaluate.shots import draw_shots, usable_shots


@pytest.mark.parametrize("seed", range(5))
def test_a_draw_has_so_many_of_each_class_and_includes_the_smaller_ones(seed):
    labels = np.random.default_rng(seed).permutation([0] * 50 + [1] * 8 + [2] * 3)
    few, more = draw_shots(labels, 2, seed), draw_shots(labels, 5, seed)
    assert np.bincount(labels[more]).tolist() == [5, 5, 3] and {*few} < {*more}
    assert {*draw_shots(labels, 5, seed + 1)} != {*more}
    assert usable_shots([1, 49, 50], labels) == [1, 49]
