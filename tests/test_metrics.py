import math

import pytest
import torch
from lightly.utils.benchmarking import knn_predict as lightly_knn
from torch.nn.functional import normalize

from ssl_lib.evaluate.agreement import diversity, invariance
from ssl_lib.evaluate.knn import knn_predict
from ssl_lib.evaluate.spread import embedding_std, rankme


@pytest.mark.parametrize("k", [1, 20, 200])
def test_knn_matches_lightly(k, device):
    torch.manual_seed(k)
    bank, queries, labels = torch.randn(1500, 16), torch.randn(1100, 16), torch.arange(1500) % 7
    theirs = lightly_knn(normalize(queries), normalize(bank).T, labels, 7, k, 0.1)[:, 0]
    ours = knn_predict(queries.to(device), bank.to(device), labels.to(device), k, 0.1)
    assert torch.equal(ours.cpu(), theirs)


def test_k_is_clamped_to_the_mean_class_size():
    # With all six voting, the four of class 1 would outvote the two nearest.
    bank = torch.tensor([[1, 0.0]] * 2 + [[1, 0.1]] * 4)
    labels = torch.tensor([0, 0, 1, 1, 1, 1])
    assert knn_predict(torch.tensor([[1, 0.0]]), bank, labels, 200, 0.1).tolist() == [0]


def test_a_tiny_temperature_gives_the_nearest_neighbour():
    bank, labels = torch.tensor([[1, 0.1], [1, 0.1], [1, 0], [0, 1]]), torch.tensor([0, 0, 1, 1])
    assert knn_predict(torch.tensor([[1, 0.0]]), bank, labels, 2, 1e-4).tolist() == [1]


def test_embedding_std():
    torch.manual_seed(0)
    assert embedding_std(5 * torch.randn(4000, 64)) == pytest.approx(1 / 8, rel=0.01)
    assert embedding_std(torch.ones(10, 64)) == 0


def test_rankme():
    assert rankme(3 * torch.eye(8)) == pytest.approx(8)
    assert rankme(torch.ones(8, 8)) == pytest.approx(1)
    # Shares of 1/2, 1/4 and 1/4 have an entropy of 1.5 bits.
    assert rankme(torch.diag(torch.tensor([2.0, 1, 1, 0]))) == pytest.approx(2**1.5)


def test_invariance_and_diversity_on_a_hand_worked_case():
    east, north, west = [2.0, 0], [0, 3.0], [-1.0, 0]
    views = torch.tensor([[east, north], [north, north], [west, north]])  # 3 views of 2 images
    assert invariance(views, torch.tensor([east, north])) == pytest.approx((1 + 0 - 1 + 3) / 6)
    assert diversity(views) == pytest.approx((1 + 1 + math.e**2 + 3 * math.e**-2) / 6)
