"""One suite for every method, the documented example of a user's own included."""

import math
import pickle
import subprocess
import sys

import pytest
import safetensors.torch
import timm
import torch

from ssl_lib import Diverged, InputError, make_config
from ssl_lib.registry import METHODS
from tests.support.samples import (
    BRIEFLY_TESTED,
    FULLY_TESTED,
    OWN_METHOD,
    ROOT,
    SCENES,
    SHRUNK,
    batch_of,
    figures,
    trial_of,
)

SMALL = {
    "moco": {"ssl.options.queue_size": 40},  # which the batch of 16 does not divide
    "simsiam": {"ssl.options.predictor_dim": 8},
    "swav": {"ssl.options.prototypes": 12, "augment.small_crops": 1},
    **SHRUNK,
}


@pytest.fixture(params=[*METHODS, OWN_METHOD], ids=[*METHODS, "own"])
def method(request):
    name = request.param
    return SCENES | {"data.limit": 18, "ssl.method": name} | SMALL.get(name, {})


@pytest.fixture
def trial(shared_cache, tmp_path):
    def make(settings, folder="trial", **options):
        return trial_of("scenes", shared_cache, tmp_path / folder, settings, **options)

    return make


def step(trial):
    """The loss and gradients of one batch."""
    trainer, batch = trial.trainer, batch_of(trial, trial.schedule.batches(1)[0])
    trainer.method(batch_of(trial, trial.schedule.batches(2)[0], 1))  # MoCo's queue starts empty
    with torch.autocast(trainer.device.type, torch.bfloat16):
        loss = trainer.method(batch)
    loss.backward()
    return loss, {k: p.grad for k, p in trainer.method.named_parameters() if p.requires_grad}


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_it_is_finite_in_half_precision(method, precision, device, trial):
    ours = trial(method | {"train.precision": precision, "augment.extra": "mixup"}, device=device)
    assert all(math.isfinite(ours.train_epoch()["loss"]) for _ in range(2))
    assert all(tensor.isfinite().all() for tensor in ours.trainer.state.tensors().values())


@pytest.mark.parametrize("extra", ["none", "random_erasing", "cutout", "cutmix", "mixup"])
@pytest.mark.parametrize(
    "method", [*FULLY_TESTED, OWN_METHOD], ids=[*FULLY_TESTED, "own"], indirect=True
)
def test_every_parameter_learns_with_depth_three_views_and_each_extra(method, extra, device, trial):
    assert_every_parameter_learns(method, extra, device, trial)


@pytest.mark.parametrize("extra", ["none", "cutmix"])
@pytest.mark.parametrize("method", BRIEFLY_TESTED, indirect=True)
def test_every_parameter_learns_with_depth_three_views_and_mixing(method, extra, trial):
    assert_every_parameter_learns(method, extra, "cpu", trial)


def assert_every_parameter_learns(method, extra, device, trial):
    ours = trial(method | {"augment.extra": extra, "ssl.num_views": 3}, device=device)
    loss, gradients = step(ours)
    assert loss.isfinite() and loss.dtype == torch.float32
    assert [k for k, g in gradients.items() if not (g.isfinite().all() and g.any())] == []
    assert gradients[f"backbone.{ours.trainer.method.backbone.stem}.weight"][:, 3].any()


def test_a_resumed_trial_is_exactly_an_undisturbed_one(method, trial, tmp_path):
    settings = method | {"augment.extra": "cutmix", "train.batch_size": 8}
    if method["ssl.method"] == "moco":
        settings["ssl.label_fraction"] = 0.5
    whole = trial(settings, "whole")
    assert list(whole.run()) == [1, 2]
    next(trial(settings).run())
    torch.rand(3)  # whatever else the process has drawn
    resumed = trial(settings)
    assert list(resumed.run()) == [2]
    assert figures(resumed) == figures(whole)
    expected = whole.trainer.state.tensors()
    assert all(
        torch.equal(value, expected[k]) for k, value in resumed.trainer.state.tensors().items()
    )

    kind = whole.trainer.method.backbone
    stock = timm.create_model(kind.timm_name, num_classes=0, in_chans=4, **kind.timm_arguments)
    stock.load_state_dict(safetensors.torch.load_file(tmp_path / "trial/best.safetensors"))


@pytest.mark.gpu
def test_on_a_gpu_it_resumes_and_computes_what_the_cpu_does(method, trial, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    settings = method | {"train.precision": "fp32", "augment.extra": "cutmix", "train.lr": 1e-6}
    if method["ssl.method"] == "moco":  # the shuffle is drawn on the device
        settings |= {"ssl.label_fraction": 0.5, "ssl.options.bn_splits": 1}
    on_cpu, gpu = trial(settings, "cpu"), torch.device("cuda")
    next(trial(settings, device=gpu).run())
    on_gpu = trial(settings, device=gpu)
    assert (list(on_cpu.run()), list(on_gpu.run())) == ([1, 2], [2])
    for name in ("loss", "embedding_std", "rankme", "invariance", "diversity"):
        assert on_gpu.history[1][name] == pytest.approx(on_cpu.history[1][name], rel=0.02, abs=1e-3)


@pytest.mark.parametrize("batch_size", [17, 2, 40])
def test_no_batch_is_too_small_or_too_large(method, batch_size, trial):
    """Of 18 images: one is left over; there are more BN splits than images; there are too few."""
    loss, _ = step(trial(method | {"train.batch_size": batch_size}))
    assert loss.isfinite()


def test_a_loss_that_is_not_finite_diverges(method, trial):
    with pytest.raises(Diverged, match=r"nan|not finite"):
        list(trial(method | {"train.lr": 1e30, "train.batch_size": 8}).run())


def test_collapse_diverges(method, trial):
    ours = trial(method | {"train.epochs": 1})
    ours.trainer.method.backbone.register_forward_hook(lambda _, x, features: features * 0)
    with pytest.raises(Diverged, match="collapsed"):
        list(ours.run())


@pytest.mark.parametrize("name", [each for each in [*METHODS, OWN_METHOD] if each != "moco"])
def test_only_moco_takes_labels(name):
    with pytest.raises(InputError, match="cannot use labels"):
        make_config({"ssl.method": name, "ssl.label_fraction": 0.1})


def test_the_recipes_differ_by_method():
    def config(name, recipe, settings=None):
        return make_config({"ssl.method": name} | (settings or {}), recipe=recipe)

    def moco(recipe):
        options = config("MoCo v2", recipe).ssl.options
        return options.temperature, options.queue_size, options.momentum

    assert (moco("imagenette"), moco("moco-imagenet")) == ((0.1, 4096, 0.99), (0.2, 65536, 0.999))
    assert config("moco", "imagenette").augment.crop_min_area == 0.2
    assert [config(m, "imagenet100").depth.dropout for m in ("byol", "SimSiam")] == [0.3, 0.2]
    swav = config("SwAV", "imagenet100", {"train.weight_decay": 0})
    assert (swav.train.optimizer, swav.train.lr, swav.train.weight_decay) == ("adam", 1e-3, 0)
    assert (swav.augment.small_crops, swav.augment.blur_prob, swav.augment.hue) == (6, 0, 0.2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ssl.method": "moco", "ssl.options.queue_size": 255}, r"\(255\) is below train.batch"),
        (
            {"ssl.method": "simsiam", "ssl.options.momentum": 0.9},
            "not an option of this ssl.method",
        ),
        ({"ssl.method": "nnclr"}, "byol, simsiam, swav, moco, .* or FILE.py:CLASS"),
        ({"ssl.num_views": 1}, "byol needs 2"),
        ({"augment.erasing_min_area": 0.5}, r"is above augment.erasing_max_area"),
        ({"ssl.method": OWN_METHOD, "ssl.options.off_diagonal": -1}, "at least 0"),
        ({"ssl.method": "nowhere.py:Mine"}, "nowhere.py: No such file"),
        ({"ssl.method": OWN_METHOD + "z"}, "Did you mean BarlowTwins"),
    ],
)
def test_what_cannot_work_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        make_config(settings)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("  x = (", "SyntaxError.*line 3"),
        ("  import no_such_package", "line 3: ModuleNotFoundError"),
        ("  class Options(Method.Options):\n    size: int", "size of .* needs a default"),
        ("  class Options(Method.Options):\n    size: dict = {}", "one of the types"),
        ("  class Options:\n    size: int = 1", "must subclass Method.Options"),
        ("  defaults = {'train.rate': 1}", "train.rate is not a setting"),
        ("  defaults = {'data.image_size': 24}", "may name only"),
        ("  class Options(Method.Options):\n    size: int | str = 1", "one of the types"),
        ("  def check(config):\n    assert False, 'no'", "line 4: AssertionError: no"),
        ("  pass", "needs its own __init__ and forward"),
    ],
)
def test_a_fault_in_a_users_file_is_named(body, message, tmp_path):
    rest = "" if body == "  pass" else "  __init__ = forward = print\n"
    (tmp_path / "mine.py").write_text(
        f"from ssl_lib import Method\nclass Mine(Method):\n{body}\n{rest}"
    )
    with pytest.raises(InputError, match=message):
        make_config({"ssl.method": f"{tmp_path}/mine.py:Mine"})


def test_a_users_method_travels_without_its_file(tmp_path):
    file = tmp_path / "my méthode.py"
    text = (ROOT / "docs/barlow_twins.py").read_text()
    file.write_text("from __future__ import annotations\n" + text, "utf-8-sig", newline="\r\n")
    config = make_config({"ssl.method": f"{file}:BarlowTwins", "ssl.options.off_diagonal": "1e-2"})
    file.unlink()
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).ssl.options.off_diagonal)"
    run = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(config), capture_output=True
    )
    assert run.stdout.strip() == b"0.01", run.stderr


def test_the_manual_shows_the_example_that_is_tested():
    assert (ROOT / "docs/barlow_twins.py").read_text() in (ROOT / "docs/own-method.md").read_text()
