"""The linear probe, and the final evaluation of one trial."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from samples import SCENES, cached, trial_of
from torch import nn

from ssl_lib.evaluate.probe import Probes
from ssl_lib.train.final import evaluate_finalist

CPU = torch.device("cpu")


def test_probes_trained_together_are_those_trained_alone():
    torch.manual_seed(0)
    lrs, steps = (
        [0.05, 2.0],
        list(zip(torch.randn(9, 32, 6), torch.randint(4, (9, 32)), strict=True)),
    )
    probes = Probes(6, 4, lrs, CPU)
    for step, (features, labels) in enumerate(steps):
        probes.step(features, labels, 0.9**step)
    for lr, ours in zip(lrs, probes.heads, strict=True):
        alone = nn.Linear(6, 4)
        alone.load_state_dict({"weight": torch.zeros(4, 6), "bias": torch.zeros(4)})
        optimizer = torch.optim.SGD(alone.parameters(), lr, momentum=0.9)
        decay = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
        for features, labels in steps:
            optimizer.zero_grad()
            nn.functional.cross_entropy(alone(features), labels).backward()
            optimizer.step()
            decay.step()
        torch.testing.assert_close(ours.state_dict(), alone.state_dict())


def test_top_k_on_a_hand_worked_case_with_fewer_than_five_classes():
    probes = Probes(3, 3, [1, 1], CPU)
    probes.heads[0].weight.data = torch.eye(3)
    probes.heads[1].weight.data.fill_(torch.nan)
    features, labels = torch.tensor([[3.0, 2, 1]] * 4), np.array([0, 1, 1, 2])
    accuracies = [probes.accuracy(features, labels, top) for top in (1, 2, 5)]
    assert accuracies == [[0.25, 0], [0.75, 0], [1, 0]]


def test_the_rate_is_chosen_without_the_test_split(shared_cache, tmp_path, device):
    settings = SCENES | {"data.limit": 96, "train.epochs": 1, "eval.probe_epochs": 8}
    settings["eval.probe_lrs"] = [1e-6, 0.05, 30]
    trial = trial_of("scenes", shared_cache, tmp_path, settings, device)
    list(trial.run())
    catalog = cached("scenes", shared_cache, settings, with_test=True)
    dataset, (name, test) = catalog.cached_dataset(), catalog.cached_test()
    assert name == "test" and not set(test.rgb.keys) & set(dataset.selection.rgb.keys)

    def final(images):
        return evaluate_finalist(catalog.config, dataset, images, trial.folder, device)

    honest, relabelled = final(test), final(replace(test, labels=[0] * len(test.labels)))
    assert honest["figures"] != relabelled["figures"]
    assert honest["selection_top1"] == pytest.approx(relabelled["selection_top1"])
    assert honest["probe_lr"] == settings["eval.probe_lrs"][np.argmax(honest["selection_top1"])]
    assert honest["figures"]["top1"] < honest["figures"]["top5"]

    on_selection = final(dataset.selection)["figures"]
    assert on_selection["top1"] == max(honest["selection_top1"])
    assert on_selection["knn_top1"] == trial.history[0]["knn_top1"]
