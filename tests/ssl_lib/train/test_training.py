import math

import numpy as np
import pytest
import safetensors.torch
import torch
import torchvision

import ssl_lib
from ssl_lib import Diverged, InputError, make_config
from ssl_lib.caches.device_arrays import DeviceDataset
from ssl_lib.config.settings import Train
from ssl_lib.data.inputs.depth import DEPTH
from ssl_lib.data.inputs.rgb import RGB
from ssl_lib.models.tiny_resnet import TinyResNet
from ssl_lib.train import trial as trial_module
from ssl_lib.train.labels import kept_labels
from ssl_lib.train.schedule import Schedule
from tests.support.samples import SCENES, TINY, cached, figures, trial_of, write, write_photos


def test_a_resumed_trial_is_exactly_an_undisturbed_one(cache, tmp_path):
    settings = SCENES | {"train.epochs": 3, "ssl.options.final_momentum": 1}
    whole = trial_of("scenes", cache, tmp_path / "whole", settings)
    assert list(whole.run()) == [1, 2, 3]
    next(trial_of("scenes", cache, tmp_path / "parts", settings).run())
    resumed = trial_of("scenes", cache, tmp_path / "parts", settings)
    assert list(resumed.run()) == [2, 3]
    assert figures(resumed) == figures(whole)
    expected = whole.trainer.state.tensors()
    assert all(
        torch.equal(value, expected[k]) for k, value in resumed.trainer.state.tensors().items()
    )


def test_evaluating_does_not_change_training(cache, tmp_path):
    often = trial_of("scenes", cache, tmp_path / "often", SCENES)
    once = trial_of("scenes", cache, tmp_path / "once", SCENES | {"eval.every": 100})
    list(often.run()), list(once.run())
    assert figures(once) == figures(often)[1:]


def test_evaluation_drops_no_depth(cache, tmp_path):
    histories = []
    for p in (0, 1):
        settings = SCENES | {"train.epochs": 0, "depth.dropout": p}
        trial = trial_of("scenes", cache, tmp_path / str(p), settings)
        assert list(trial.run()) == [0]
        histories.append(trial.history)
    assert histories[0] == histories[1]
    assert histories[0][0]["loss"] is None and 0 <= histories[0][0]["knn_top1"] <= 1


@pytest.mark.parametrize("precision", ["bf16", "fp16", "fp32"])
def test_each_precision_trains_and_resumes(precision, device, cache, tmp_path):
    settings = SCENES | {"train.precision": precision, "data.limit": 16}
    next(trial_of("scenes", cache, tmp_path, settings, device).run())
    trial = trial_of("scenes", cache, tmp_path, settings, device)
    assert list(trial.run()) == [2]
    assert all(math.isfinite(value) for row in trial.history for value in row.values())


def test_the_best_checkpoint_is_a_torchvision_resnet(photos, cache, tmp_path):
    trial = trial_of(
        photos, cache, tmp_path / "trial", {"train.epochs": 3, "model.backbone": "resnet18"}
    )
    weights = [trial.trainer.method.backbone.conv1.weight.clone() for _ in trial.run()]
    assert trial.folder.names() == ["best.safetensors", "last.safetensors"]
    resnet = torchvision.models.resnet18()
    resnet.fc = torch.nn.Identity()
    resnet.load_state_dict(safetensors.torch.load_file(tmp_path / "trial/best.safetensors"))
    assert torch.equal(
        resnet.conv1.weight, weights[np.argmax([r["rankme"] for r in trial.history])]
    )


@pytest.mark.parametrize(("batch_size", "steps"), [(35, 1), (7, 5), (4096, 1)])
def test_no_batch_of_one_and_no_epoch_without_steps(batch_size, steps, photos, cache, tmp_path):
    trial = trial_of(photos, cache, tmp_path, {"train.batch_size": batch_size, "train.epochs": 1})
    assert (len(trial.train), trial.schedule.steps) == (36, steps)
    list(trial.run())
    assert math.isfinite(trial.history[0]["loss"])


def test_collapse_is_judged_only_after_a_grace_period(photos, cache, tmp_path, monkeypatch):
    monkeypatch.setattr(trial_module, "GRACE_STEPS", 6)  # three epochs of two steps
    trial = trial_of(photos, cache, tmp_path, {"train.epochs": 8, "train.lr": 1e-9})
    torch.nn.init.zeros_(trial.trainer.method.projector[-1].weight)
    with pytest.raises(Diverged, match="collapsed at epoch 3"):
        list(trial.run())


def test_train_trial_needs_caches_and_keeps_to_its_own_folder(photos, cache, tmp_path):
    config, out = make_config(TINY | {"data.source": photos}), tmp_path / "out"
    with pytest.raises(InputError, match="ssl-sweep cache"):
        ssl_lib.train_trial(config, out, cache=tmp_path / "cache")
    cached(photos, cache)
    history = ssl_lib.train_trial(config, out, cache=tmp_path / "cache")
    assert [row["epoch"] for row in history] == [1, 2]
    assert ssl_lib.train_trial(config, out, cache=tmp_path / "cache") == history

    other = make_config(TINY | {"data.source": photos, "train.lr": 1})
    with pytest.raises(InputError, match=r"differs in train\.lr"):
        ssl_lib.train_trial(other, out, cache=tmp_path / "cache")
    write(out / "last.safetensors", (out / "last.safetensors").read_bytes()[:5000])
    again = ssl_lib.train_trial(config, out, cache=tmp_path / "cache")
    assert [row["loss"] for row in again] == [row["loss"] for row in history]
    assert (out / "last.safetensors.damaged").stat().st_size == 5000


def test_train_trial_resumes_pretrained_weights_without_the_newer_defaults(photos, cache, tmp_path):
    torch.save(TinyResNet().state_dict(), start := tmp_path / "start.pt")
    released = {"model.freeze_bn": False, "train.backbone_lr_scale": 1, "train.clip_grad": None}
    settings = {"model.init": start, "train.warmup": 0} | released
    whole, cut = (trial_of(photos, cache, tmp_path / name, settings) for name in ("whole", "cut"))
    for name in released:
        del cut.metadata["settings"][name]
    list(whole.run()), next(cut.run())
    config = make_config(TINY | {"data.source": photos, "model.init": start})
    history = ssl_lib.train_trial(config, tmp_path / "cut", cache=tmp_path / "cache")
    assert history[1]["loss"] == whole.history[1]["loss"]


def test_without_labels_there_is_no_knn(cache, tmp_path):
    trial = trial_of(write_photos(tmp_path / "flat", {".": 30}), cache, tmp_path / "trial")
    list(trial.run())
    assert [(row["knn_top1"], row["rankme"] > 1) for row in trial.history] == [(None, True)] * 2


def test_the_device_keeps_all_16_bits_of_depth(cache, device):
    arrays = cached("scenes", cache, SCENES).cached_dataset().train.load()
    images, _ = DeviceDataset(arrays, device)[np.array([5, 2])]
    expected = np.concatenate(
        [arrays.pixels[RGB][[5, 2]] / 255, arrays.pixels[DEPTH][[5, 2]] / 65535], axis=1
    )
    np.testing.assert_allclose(images.cpu(), expected, atol=1e-6)
    assert images[:, 3].max() == 1


@pytest.mark.parametrize("name", ["cosine", "step"])
def test_the_learning_rate_follows_torchs_schedulers(name):
    schedule = Schedule(Train(epochs=10, batch_size=128, lr=0.06, schedule=name), images=1300)
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.03)
    if name == "cosine":
        theirs = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 100)
    else:
        theirs = torch.optim.lr_scheduler.MultiStepLR(optimizer, [60, 80])
    for step in range(100):
        assert schedule.lr(step) == pytest.approx(theirs.get_last_lr()[0])
        optimizer.step()
        theirs.step()


def test_each_epoch_and_seed_has_its_own_order_without_repeats():
    orders = [Schedule(Train(batch_size=8, seed=s), 50).batches(e) for s in (0, 1) for e in (1, 2)]
    assert all(order.shape == (6, 8) and len(np.unique(order)) == 48 for order in orders)
    assert len({order.tobytes() for order in orders}) == 4


def test_lr_scale_multiplies_the_rate():
    assert Schedule(Train(lr=0.5, lr_scale=3), 256).lr(0) == 1.5


def test_label_fractions_are_stratified_nested_and_of_the_labelled_images(cache, tmp_path):
    source = write_photos(tmp_path / "p", {"train/a": 60, "train/b": 20, "val/a": 2, "val/b": 2})
    more = {"data.unlabelled": write_photos(tmp_path / "u", {".": 9}), "eval.protocol": "paper"}
    labels = np.array(cached(source, cache, more).cached_dataset().train.labels)
    kept = [kept_labels(labels, fraction) for fraction in (0.1, 0.5, 1)]
    assert [np.bincount(each + 1).tolist() for each in kept] == [
        [81, 6, 2],
        [49, 30, 10],
        [9, 60, 20],
    ]
    for fewer, more in zip(kept, [*kept[1:], labels], strict=True):
        assert ((fewer == more) | (fewer == -1)).all()
    assert kept_labels(labels, 0) is None
    with pytest.raises(InputError, match="have no labels"):
        kept_labels(labels[-9:], 0.5)
