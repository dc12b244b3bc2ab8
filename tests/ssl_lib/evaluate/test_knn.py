"""The kNN vote, against lightly's and against hand-worked cases."""

import pytest
import torch
from lightly.utils.benchmarking import knn_predict as lightly_knn
from torch.nn.functional import normalize

from ssl_lib.evaluate import feature_bank
from ssl_lib.evaluate.knn import knn_predict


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


def test_a_rare_class_can_win_a_vote():
    # The two of class 1 are the nearest, and 100 of class 0 lie just behind them.
    bank = torch.tensor([[1, 0.0]] * 2 + [[1, 0.1]] * 100)
    labels, query = torch.tensor([1] * 2 + [0] * 100), torch.tensor([[1, 0.0]])
    assert knn_predict(query, bank, labels, 200, 0.1).tolist() == [1]
    assert knn_predict(query, bank, labels, 200, 0.1, caps_by_class=False).tolist() == [0]


def test_a_balanced_vote_counts_the_share_of_each_class_that_is_near():
    # Of the 9 nearest, 7 are of class 0, which has 100, and 2 of class 1, which has 4.
    bank = torch.tensor([[1, 0.0]] * 7 + [[1, 0.1]] * 2 + [[0, 1]] * 95)
    labels, query = torch.tensor([0] * 7 + [1] * 4 + [0] * 93), torch.tensor([[1, 0.0]])
    votes = [
        knn_predict(query, bank, labels, 9, 0.1, balanced).item() for balanced in (False, True)
    ]
    assert votes == [0, 1]


def test_a_tiny_temperature_gives_the_nearest_neighbour():
    bank, labels = torch.tensor([[1, 0.1], [1, 0.1], [1, 0], [0, 1]]), torch.tensor([0, 0, 1, 1])
    assert knn_predict(torch.tensor([[1, 0.0]]), bank, labels, 2, 1e-4).tolist() == [1]


@pytest.mark.parametrize("seed", range(5))
def test_knn_is_the_same_however_the_bank_is_divided(seed, device, tmp_path, monkeypatch):
    monkeypatch.setattr(feature_bank, "BYTES_IN_MEMORY", 1000)  # so that it lies in a file
    torch.manual_seed(seed)
    bank, queries, labels = torch.randn(400, 8), torch.randn(90, 8), torch.arange(400) % 5
    theirs = lightly_knn(normalize(queries), normalize(bank).T, labels, 5, 30, 0.1)[:, 0]
    cuts = (torch.randperm(399)[:20] + 1).sort().values  # most parts are smaller than k
    parts = feature_bank.FeatureBank(bank.to(device).tensor_split(cuts.tolist()), str(tmp_path))
    for _ in range(2):
        ours = knn_predict(queries.to(device), parts, labels.to(device), 30, 0.1)
        assert torch.equal(ours.cpu(), theirs)
    assert not list(tmp_path.iterdir())


@pytest.mark.gpu
@pytest.mark.real_gpu
def test_knn_at_imagenets_size_takes_under_a_gigabyte_of_the_gpu():
    part, labels = torch.randn(16384, 2048), torch.arange(79 * 16384, device="cuda") % 1000
    queries = part.cuda()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    assert len(knn_predict(queries, [part] * 79, labels, 200, 0.1)) == len(queries)
    assert torch.cuda.max_memory_allocated() - before < 1e9
