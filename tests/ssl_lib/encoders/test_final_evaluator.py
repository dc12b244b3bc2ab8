"""The linear probe, and the final evaluation of one trial."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from ssl_lib.encoders.final_evaluator import FinalEvaluator
from ssl_lib.evaluate.probe import Probes
from ssl_lib.models.tiny_resnet import TinyResNet
from tests.support.samples import SCENES, cached, trial_of

CPU = torch.device("cpu")


def score(evaluator, images):
    return {x: evaluator.predict(images, x).accuracies(images.labels) for x in evaluator.depths}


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


def test_the_rate_is_chosen_without_the_test_split(shared_cache, tmp_path, device, monkeypatch):
    settings = SCENES | {"data.limit": 96, "train.epochs": 1, "eval.probe_epochs": 8}
    settings["train.precision"] = "fp32"
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    settings["eval.probe_lrs"] = [1e-6, 0.05, 30]
    settings["eval.probe"] = "sgd"
    trial = trial_of("scenes", shared_cache, tmp_path, settings, device)
    list(trial.run())
    catalog = cached("scenes", shared_cache, settings, with_test=True)
    dataset, test = catalog.cached_dataset(), catalog.cached_test()
    assert not set(test.rgb.keys) & set(dataset.selection.rgb.keys)

    evaluator = FinalEvaluator(catalog.config, dataset, trial.folder, device)
    choice = evaluator.train_probe()
    assert choice["probe_lr"] == settings["eval.probe_lrs"][np.argmax(choice["selection_top1"])]
    on_selection = score(evaluator, dataset.selection)["given"]
    assert on_selection["top1"] == max(choice["selection_top1"])
    assert on_selection["knn_top1"] == trial.history[0]["knn_top1"]

    figures = score(evaluator, test)
    assert figures["given"]["top1"] < figures["given"]["top5"]
    assert figures["zero"] != figures["given"]
    monkeypatch.setattr("ssl_lib.evaluate.feature_extractor.IMAGES_PER_PART", 40)
    monkeypatch.setattr("ssl_lib.evaluate.feature_bank.BYTES_IN_MEMORY", 1)
    in_parts = score(FinalEvaluator(catalog.config, dataset, trial.folder, device), test)
    assert in_parts["given"] == pytest.approx(figures["given"], abs=1.5 / len(test.labels))

    rgb_only = TinyResNet.unoptimized().to(device)
    weights = evaluator.encoder.backbone.state_dict()
    rgb_only.load_state_dict(weights | {"conv1.weight": weights["conv1.weight"][:, :3]})
    view = torch.rand(4, 4, 16, 16, device=device)
    blind = replace(evaluator.encoders["zero"], precision="fp32")
    torch.testing.assert_close(blind(view), rgb_only.eval()(view[:, :3]), atol=1e-2, rtol=1e-2)
