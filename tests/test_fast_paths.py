"""Each way of going faster computes what the plain way does."""

import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
import torchvision
from samples import OWN_METHOD, SCENES, TINY, trial_of
from torch.nn.functional import conv2d

from ssl_lib import make_config, winograd
from ssl_lib.backbones import make_backbone
from ssl_lib.caches.rows import Rows
from ssl_lib.errors import StorageError
from ssl_lib.heap import ONE_ARENA
from ssl_lib.train import feed
from ssl_lib.train.launching import choose_step, compiled
from ssl_lib.train.replay import copy_of, tensors_of
from ssl_lib.train.schedule import Schedule
from ssl_lib.train.team import ALONE, Team

GPU = torch.device("cuda")
on_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def error(ours, exact):
    return float((ours.double() - exact).norm() / exact.double().norm())


@pytest.mark.parametrize("side", range(1, 10))
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-13), (torch.float32, 1e-5)])
def test_winograd_and_its_gradients_are_torchs_convolution(side, dtype, tolerance):
    torch.manual_seed(side)
    x, weight = torch.randn(3, 24, side, side).double(), torch.randn(10, 24, 3, 3).double()
    dy = torch.randn(3, 10, side, side).double()
    with torch.inference_mode():  # which must not spoil what it caches
        winograd.convolve(x.to(dtype), weight.to(dtype))

    def results(convolve, dtype):
        inputs = [each.to(dtype).requires_grad_() for each in (x, weight)]
        y = convolve(*inputs)
        return y.detach(), *torch.autograd.grad(y, inputs, dy.to(dtype))

    exact = results(lambda *inputs: conv2d(*inputs, padding=1), torch.float64)
    assert max(map(error, results(winograd.convolve, dtype), exact)) < tolerance


def test_a_backbone_with_winograd_is_torchvisions_but_never_in_half_precision(monkeypatch):
    sides, convolve = [], winograd.convolve
    monkeypatch.setattr(
        winograd, "convolve", lambda x, weight: sides.append(x.shape[2]) or convolve(x, weight)
    )
    torch.manual_seed(0)
    ours, theirs = make_backbone("resnet18", False)[0], torchvision.models.resnet18()
    theirs.fc = torch.nn.Identity()
    theirs.load_state_dict(ours.state_dict())
    images, results = torch.randn(32, 3, 32, 32, dtype=torch.float64), []
    for network in ours, theirs:
        features = network.double()(images)
        features.square().mean().backward()
        results.append([features, *(each.grad for each in network.parameters())])
    torch.testing.assert_close(*results)
    assert sides == [4] * 3 + [2] * 3
    with torch.autocast("cpu", torch.bfloat16):
        assert not winograd.pays(torch.empty(32, 128, 4, 4))


@pytest.mark.parametrize("side", [3, 200])  # by one reader, and by several
def test_streamed_rows_are_the_mapped_arrays(side, tmp_path):
    rng = np.random.default_rng(side)
    records = np.zeros(50, [("rgb", "u1", (3, side, side)), ("depth", "u2", (1, side, side))])
    for name in records.dtype.names:
        records[name] = rng.integers(0, 256, records[name].shape)
    np.save(tmp_path / "records.npy", records)
    mapped, wanted = np.load(tmp_path / "records.npy", mmap_mode="r"), rng.integers(0, 50, 77)
    assert (Rows(mapped["rgb"]).read(wanted) == records["rgb"][wanted]).all()
    depth = Rows(mapped["depth"].view("i2"))
    assert (depth.read(wanted) == records["depth"][wanted]).all()

    with (tmp_path / "records.npy").open("r+b") as file:
        file.truncate(records.nbytes // 2)
    with pytest.raises(StorageError, match="cut short"):
        depth.read(wanted)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the heap is tuned only in glibc")
def test_a_kept_heap_is_reused_without_page_faults():
    script = """
import resource
from concurrent.futures import ThreadPoolExecutor
from ssl_lib.heap import keep_freed_memory

def faults():
    bytearray(b"x" * 2**26)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    assert bytearray(b"y" * 2**26).count(b"y") == 2**26
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

plain = faults()
keep_freed_memory()
print(plain, ThreadPoolExecutor().submit(faults).result())  # Tune trains in a thread
"""
    output = subprocess.check_output([sys.executable, "-c", script], env=os.environ | ONE_ARENA)
    plain, kept = map(int, output.split())
    assert kept < plain / 10


@on_a_gpu
def test_a_gpu_streams_what_it_would_hold(monkeypatch):
    array = np.random.default_rng(0).integers(0, 256, (500, 3, 160, 160), dtype=np.uint8)
    held = feed.Stored(array, GPU)
    monkeypatch.setattr(feed, "GPU_SHARE", 0)
    streamed = feed.Stored(array, GPU)
    batches = np.random.default_rng(1).integers(0, 500, (8, 64))
    for stored in held, streamed:
        assert (
            torch.stack([stored[each] for each in batches]).cpu().numpy() == array[batches]
        ).all()


@pytest.mark.parametrize(("extra", "tensors"), [("none", 4), ("mixup", 12)])
def test_a_graphs_inputs_are_every_tensor_of_a_batch_once(extra, tensors, shared_cache, tmp_path):
    settings = {"ssl.method": "moco", "ssl.label_fraction": 1, "augment.small_crops": 1}
    trial = trial_of("scenes", shared_cache, tmp_path, SCENES | settings | {"augment.extra": extra})
    first, second = (trial.batch(trial.schedule.batches(1)[step], step) for step in (0, 1))
    fixed = copy_of(first)
    assert len(tensors_of(fixed)) == tensors
    for old, new in zip(tensors_of(fixed), tensors_of(second), strict=True):
        old.copy_(new)
    assert trial.learner.method(fixed).isfinite()
    for ours, theirs in (fixed.keys, second.keys), (fixed.queries, second.queries):
        assert all(map(torch.equal, ours, theirs))
    assert torch.equal(fixed.labels, second.labels) and not torch.equal(fixed.labels, first.labels)
    for ours, theirs in zip(fixed.mixtures, second.mixtures, strict=True):
        assert torch.equal(ours.partners, theirs.partners) and torch.equal(
            ours.shares, theirs.shares
        )


CASES = {
    "byol": {"ssl.options.final_momentum": 1, "train.start_size": 0.5},
    "simsiam": {"ssl.options.predictor_dim": 8, "augment.extra": "cutmix"},
    "swav": {"ssl.options.prototypes": 12, "augment.small_crops": 1, "train.optimizer": "sgd"},
    "moco": {"ssl.options.queue_size": 40, "ssl.label_fraction": 0.5, "augment.extra": "mixup"},
    OWN_METHOD: {"augment.extra": "random_erasing"},
}


def after_two_epochs(settings, gpu_step, cache, folder):
    """The losses, and how far each tensor has moved. The rate is too low for rounding to grow."""
    exact = {"train.precision": "fp32", "train.lr": 1e-5, "data.crop_size": 48}
    settings = SCENES | exact | settings | {"train.gpu_step": gpu_step}
    trial = trial_of("scenes", cache, folder / gpu_step, settings, GPU)
    assert trial.learner.gpu_step == gpu_step
    losses = [trial.train_epoch()["loss"] for _ in range(2)]
    return losses, trial.learner.tensors()


def assert_alike(fast, plain):
    assert fast[0] == pytest.approx(plain[0], rel=1e-2, abs=1e-3)
    for kind, tolerance in ("velocity.", 0.1), ("running_", 1e-3), ("tracked", 0), ("queue", 1e-2):
        if names := [name for name in plain[1] if kind in name]:
            ours, theirs = (torch.cat([x[1][k].flatten() for k in names]) for x in (fast, plain))
            assert float((ours - theirs).double().norm()) <= tolerance * theirs.double().norm(), (
                kind
            )


@on_a_gpu
@pytest.mark.parametrize("method", CASES, ids=[*list(CASES)[:-1], "own"])
def test_a_graphed_trial_is_a_plain_one(method, shared_cache, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    settings = CASES[method] | {"ssl.method": method}
    steps = "graphed", "plain"
    assert_alike(*(after_two_epochs(settings, each, shared_cache, tmp_path) for each in steps))


@on_a_gpu
@pytest.mark.parametrize(
    "settings",
    [
        {"views.mode": "online", "views.planes": 4},
        {"ssl.method": "moco", "ssl.options.queue_size": 40, "ssl.options.bn_splits": 2},
    ],
    ids=["online", "moco"],
)
def test_a_compiled_trial_is_a_plain_one(settings, shared_cache, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    steps = "compiled", "plain"
    assert_alike(*(after_two_epochs(settings, each, shared_cache, tmp_path) for each in steps))


def test_a_reused_worker_goes_on_compiling_new_shapes(monkeypatch):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager"))

    def double(x):
        return 2 * x

    def trial(size):
        return compiled(double)(torch.ones(size)).sum()

    for size in range(2, 13):
        with ThreadPoolExecutor(1) as thread:
            assert thread.submit(trial, size).result() == 2 * size


def test_the_step_suits_the_trial(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))
    monkeypatch.setattr("shutil.which", lambda name: name)

    def step(settings, device=GPU, team=ALONE):
        config = make_config({"train.gpu_step": "auto"} | settings)
        return choose_step(config, Schedule(config.train, 9469), device, team)

    assert [step({"train.epochs": n}) for n in (800, 20)] == ["compiled", "graphed"]
    assert step({"ssl.method": OWN_METHOD}) == "plain"
    assert step({"ssl.method": OWN_METHOD, "train.gpu_step": "graphed"}) == "graphed"
    assert step({}, torch.device("cpu")) == step({}, team=Team(0, 2)) == "plain"
    monkeypatch.setattr("shutil.which", lambda name: None)
    assert step(TINY | {"train.epochs": 10**6}) == "graphed"
