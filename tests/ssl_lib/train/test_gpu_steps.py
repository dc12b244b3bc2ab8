"""A GPU's steps: what they launch, and that the fast ones compute what the plain one does."""

import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from ssl_lib import make_config
from ssl_lib.caches import device_arrays
from ssl_lib.caches.rows import Rows
from ssl_lib.device import compile as compile_module
from ssl_lib.device.compile import compilable, compiling
from ssl_lib.device.gpu import free_memory, limit_memory
from ssl_lib.device.upload import Noise, upload
from ssl_lib.methods.simsiam import SimSiam
from ssl_lib.registry import METHODS
from ssl_lib.train.distributed import SINGLE_PROCESS, DistributedContext
from ssl_lib.train.graphs import fast_step
from ssl_lib.train.graphs.cuda_graph import refusing_waits
from ssl_lib.train.graphs.gpu_step import choose_step, make_backbones_compilable
from ssl_lib.train.schedule import Schedule
from tests.support.samples import (
    FULLY_TESTED,
    OWN_METHOD,
    SCENES,
    SHRUNK,
    TINY,
    batch_of,
    inputs_of,
    trial_of,
    write,
)

GPU = torch.device("cuda")
# Made by 6d119ce: each tensor of one batch, projected on a random direction.
RELEASED = json.loads(Path(__file__).with_name("released_views.json").read_text())
ONLINE = {"views.mode": "online", "views.planes": 4}
CACHED = {"views.mode": "cached", "views.count": 2}


@pytest.fixture
def trial(shared_cache, tmp_path):
    def make(settings, device=GPU):
        return trial_of("scenes", shared_cache, tmp_path, SCENES | settings, device)

    return make


@pytest.mark.parametrize("case", RELEASED)
def test_the_views_are_the_released_ones(case, device, trial):
    device = "cpu" if case == "erasing" else device  # a GPU draws other noise
    batch = batch_of(trial(RELEASED[case]["settings"], device), range(16), step=3)
    tensors = *batch.keys, *batch.queries, *(each.shares for each in batch.mixtures)
    directions = [np.random.default_rng(0).normal(size=each.shape) for each in tensors]
    ours = [
        (each.cpu().numpy() * direction).sum() / direction.size**0.5
        for each, direction in zip(tensors, directions, strict=True)
    ]
    # Cached views are rounded to 8 bits, as that release's planes were.
    assert ours == pytest.approx(
        RELEASED[case]["projections"],
        abs=3e-3 if "views.mode" in RELEASED[case]["settings"] else 5e-5,
    )


@pytest.mark.parametrize("seed", range(5))
def test_any_arrays_arrive_as_they_left(seed, device):
    rng = np.random.default_rng(seed)
    kinds = rng.choice(["f4", "f8", "i8", "i2", "u1", "?"], 9)
    arrays = [rng.uniform(0, 2, rng.integers(1, 6, rng.integers(1, 4))).astype(x).T for x in kinds]
    ours, large, noise, *constants = upload(
        (arrays, torch.arange(7), Noise((5,), seed), 3, None), device
    )
    for tensor, array in zip(ours, arrays, strict=True):
        expected = array.astype("f4") if array.dtype == "f8" else array
        np.testing.assert_array_equal(tensor.cpu().numpy(), expected, strict=True)
    assert (large.tolist(), constants) == (list(range(7)), [3, None])
    own = torch.rand(5, device=device, generator=torch.Generator(device).manual_seed(seed))
    assert torch.equal(noise, own)


HEAVIEST = {
    **{name: {"ssl.method": name} for name in FULLY_TESTED},
    "dino": {"ssl.method": "dino", "ssl.options.final_teacher_temperature": 0.07} | SHRUNK["dino"],
    "own": {"ssl.method": OWN_METHOD},
    "swav, erasing, fp16": {"ssl.method": "swav", "augment.extra": "random_erasing"}
    | {"train.precision": "fp16"},
    "moco, labels, cached views": {"ssl.method": "moco", "ssl.label_fraction": 0.5} | CACHED,
    "byol, cutmix, online views": {"augment.extra": "cutmix"} | ONLINE,
}


@pytest.mark.parametrize("case", HEAVIEST)
def test_a_streamed_step_has_4_uploads_30_launches_and_no_wait(case, simulated, trial, monkeypatch):
    monkeypatch.setattr(device_arrays, "GPU_SHARE", 0)
    few = {"train.gpu_step": "graphed", "train.batch_size": 4, "train.precision": "fp32"}
    ours = trial(few | HEAVIEST[case] | {"data.limit": 18})
    batches = ours.schedule.batches(1)[:1]
    ours.trainer.step(inputs_of(ours, batches[0]), 0.01, 0)
    simulated.counts.clear()
    for inputs in ours.loader.load(batches, 1):
        ours.trainer.step(inputs, 0.01, 0.5)
    print(dict(simulated.counts))
    assert ours.trainer.gpu_step == "graphed"
    assert simulated.counts["waits"] == 0 < simulated.counts["uploads"] <= 4
    assert simulated.counts["launches"] <= 30


@pytest.mark.gpu
@pytest.mark.parametrize("case", HEAVIEST)
def test_a_plain_step_never_waits(case, trial):
    ours = trial({"train.batch_size": 4, "train.precision": "fp32"} | HEAVIEST[case])
    with refusing_waits():
        steps = ours.loader.load(ours.schedule.batches(1)[:2], 0)
        losses = [ours.trainer.step(inputs, 0.01, 0) for inputs in steps]
    assert torch.stack(losses).isfinite().all()


@pytest.mark.gpu
@pytest.mark.parametrize("views", [{}, CACHED, ONLINE, "adampi"], ids=str)
def test_a_gpu_streams_what_it_would_hold_and_reads_it_on_another_thread(
    views, trial, adampi_checkpoint, monkeypatch
):
    if views == "adampi":
        views = ONLINE | {"views.synthesizer": "adampi", "views.checkpoint": adampi_checkpoint}
        views |= {"views.input_height": 128, "views.input_width": 128, "data.limit": 8}
    readers, read = [], Rows.read

    def batches(share):
        monkeypatch.setattr(device_arrays, "GPU_SHARE", share)
        ours = trial(views | {"train.batch_size": 2})
        with monkeypatch.context() as patch:
            patch.setattr(
                Rows, "read", lambda *x: readers.append(threading.get_ident()) or read(*x)
            )
            loaded = ours.loader.load(ours.schedule.batches(1), 0)
            return torch.stack([torch.stack(ours.loader.batch(each).keys) for each in loaded])

    held = batches(0.2)
    assert not readers
    torch.testing.assert_close(batches(0), held)
    assert readers and threading.get_ident() not in readers


def test_layered_views_store_only_a_depth_map_for_each_image(trial, shared_cache):
    rgb, depth = trial(ONLINE, "cpu").loader.source.arrays
    assert (rgb.array.shape, depth.array.shape) == ((48, 3, 20, 20), (48, 1, 20, 20))
    planes = [each.read_text() for each in Path(shared_cache.path).glob("planes/*/_settings.json")]
    assert not any("layered" in settings for settings in planes)


TWO_STEPS = {"data.limit": 16, "data.crop_size": 16}
CASES = {
    "byol": {"ssl.options.final_momentum": 1, "train.start_size": 0.5},
    "simsiam": {"ssl.options.predictor_dim": 8, "augment.extra": "cutmix"} | CACHED,
    "swav": {"ssl.options.prototypes": 12, "augment.small_crops": 1, "train.optimizer": "sgd"},
    "moco": {"ssl.options.queue_size": 40, "ssl.label_fraction": 0.5, "augment.extra": "mixup"},
    "simclr": TWO_STEPS,
    "vicreg": TWO_STEPS,
    "dino": TWO_STEPS | SHRUNK["dino"] | {"ssl.options.final_teacher_temperature": 0.07},
    "lejepa": TWO_STEPS | SHRUNK["lejepa"],
    "mae": TWO_STEPS | SHRUNK["mae"],
    OWN_METHOD: {"augment.extra": "random_erasing"},
}


@pytest.fixture
def against_plain(trial, monkeypatch):
    """Trains both ways, at a rate too low for rounding to grow, and returns the faster trainer."""
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    exact = {"train.precision": "fp32", "train.lr": 1e-5, "data.crop_size": 24, "data.limit": 32}

    def run(settings, gpu_step):
        fast, plain = (trial(exact | settings | {"train.gpu_step": x}) for x in (gpu_step, "plain"))
        losses = [[each.train_epoch()["loss"] for _ in range(2)] for each in (fast, plain)]
        assert losses[0] == pytest.approx(losses[1], rel=1e-2, abs=1e-3)
        tensors = fast.trainer.state.tensors(), plain.trainer.state.tensors()
        tolerances = {
            "velocity.": 0.1,
            "running_": 1e-3,
            "tracked": 0,
            "queue": 1e-2,
            "centre": 1e-3,
        }
        for kind, tolerance in tolerances.items():
            if names := [name for name in tensors[1] if kind in name]:
                ours, theirs = (
                    torch.cat([x[k].flatten() for k in names]).double() for x in tensors
                )
                assert (ours - theirs).norm() <= tolerance * theirs.norm(), kind
        return fast.trainer

    return run


@pytest.mark.gpu
@pytest.mark.parametrize("method", [*METHODS, OWN_METHOD], ids=[*METHODS, "own"])
def test_a_graphed_trial_is_a_plain_one(method, against_plain):
    trainer = against_plain(CASES.get(method, {}) | {"ssl.method": method}, "graphed")
    assert (trainer.gpu_step, trainer.why_slower) == ("graphed", None)


@pytest.mark.gpu
@pytest.mark.real_gpu
def test_a_compiled_trial_is_a_plain_one(against_plain):
    settings = {"ssl.method": "moco", "ssl.options.queue_size": 40, "ssl.options.bn_splits": 2}
    trainer = against_plain(settings | ONLINE, "compiled")
    assert (trainer.gpu_step, trainer.why_slower) == ("compiled", None)


CENTRED = """
import random, numpy, torch
from torch import nn
from ssl_lib import Method

RNG, SEEN = numpy.random.default_rng(0), []

class Centred(Method):
    class Options(Method.Options):
        hidden_dim: int = 1
        output_dim: int = 1

    def __init__(self, backbone, width, options):
        super().__init__()
        self.backbone, self.projector = backbone, nn.Linear(width, 8)
        self.centre, self.weight = nn.Buffer(torch.zeros(8)), 1.0
        self.own = random.Random(0)

    def forward(self, batch):
        a, b = (self.projector(self.backbone(view)) for view in batch.keys)
        loss = self.weight * (a - self.centre - b.detach()).square().mean()
        mean = b.detach().mean(dim=0)
        {forward}
        return loss

    def after_step(self, progress):
        {after_step}
"""
IN_PLACE = "self.centre.lerp_(mean, 0.5)"


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("forward", "after_step", "cause"),
    [
        (IN_PLACE, "pass", None),
        (IN_PLACE, "self.zero_grad()", None),
        ("self.centre = (self.centre + mean) / 2", "pass", "changes self.centre"),
        ("self.weight *= 2", "pass", "changes self.weight"),
        (IN_PLACE, "self.weight = 1.0 if progress < 0.5 else 9.0", "changes self.weight"),
        (IN_PLACE, "self.projector.bias.data = self.projector.bias + 1", "self.projector.bias"),
        ("self.centre += mean.mean().item()", "pass", "synchronizing"),
        ("self.centre += float(torch.rand(()))", "pass", "random numbers on the host"),
        ("random.random()", "pass", "random numbers on the host"),
        ("self.own.random()", "pass", "changes self.own"),
        ("RNG.random()", "pass", "changes RNG"),
        (IN_PLACE, "SEEN.append(progress)", "changes SEEN"),
        (IN_PLACE, "self.projector.bias.requires_grad_(False)", "changes self.projector.bias"),
    ],
)
def test_a_method_that_a_graph_would_get_wrong_says_so_and_runs_plain(
    forward, after_step, cause, against_plain, tmp_path, caplog
):
    file = write(tmp_path / "own.py", CENTRED.format(**locals()).encode())
    with caplog.at_level(logging.WARNING):
        trainer = against_plain({"ssl.method": f"{file}:Centred", "data.crop_size": 16}, "graphed")
    assert trainer.gpu_step == ("plain" if cause else "graphed")
    if cause:
        assert cause in trainer.why_slower and trainer.why_slower in caplog.text


@pytest.mark.gpu
@pytest.mark.parametrize("hook", ["before_step", "after_step"])
def test_a_built_in_method_whose_hook_changes_a_number_says_so_too(
    hook, against_plain, monkeypatch
):
    def anneal(self, progress):
        self.weight = 1.0 if progress < 0.5 else 9.0

    forward = SimSiam.forward
    monkeypatch.setattr(SimSiam, hook, anneal)
    monkeypatch.setattr(SimSiam, "forward", lambda *x: getattr(x[0], "weight", 1) * forward(*x))
    trainer = against_plain({"ssl.method": "simsiam", "train.batch_size": 8}, "graphed")
    assert trainer.gpu_step == "plain" and "changes self.weight" in trainer.why_slower


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("fault", ["views", "gradient", "compiler"])
def test_a_wrong_compilation_is_not_trusted(fault, precision, trial, monkeypatch):
    def miscompiled(function):
        def call(*arguments):
            if fault == "compiler":
                raise RuntimeError("Python.h is missing")
            result = function(*arguments)
            if function.__name__ == "augment":
                return [view.flip(3) for view in result] if fault == "views" else result
            return result.detach() + 0 * result if fault == "gradient" else result

        return call

    monkeypatch.setattr(compile_module, "compiled", miscompiled)
    ours = trial({"train.gpu_step": "compiled", "train.precision": precision, "data.limit": 16})
    assert np.isfinite(ours.train_epoch()["loss"])
    assert ours.trainer.gpu_step == ("graphed" if fault == "compiler" else "plain")
    assert ("Python.h" if fault == "compiler" else "differs") in ours.trainer.why_slower


@pytest.mark.gpu
def test_a_graph_gives_way_to_an_evaluation_that_needs_its_memory(trial):
    ours = trial({"train.gpu_step": "graphed", "train.precision": "fp32", "data.limit": 16})

    def run_out(backbone, _):
        if not backbone.training and ours.trainer.gpu_step == "graphed":
            raise torch.OutOfMemoryError

    ours.trainer.method.backbone.register_forward_pre_hook(run_out)
    assert list(ours.run()) == [1, 2] and "too little for evaluation" in ours.trainer.why_slower


@pytest.mark.gpu
def test_gradients_that_overflow_in_fp16_are_checked_later(trial, monkeypatch):
    monkeypatch.setattr(fast_step, "STEPS_TO_SETTLE", 2)
    checks, compare = [], fast_step.compare
    monkeypatch.setattr(fast_step, "compare", lambda *x: checks.append(compare(*x)) or checks[-1])
    ours = trial({"train.gpu_step": "graphed", "train.precision": "fp16", "data.limit": 16})
    ours.trainer.state.scaler = torch.amp.GradScaler("cuda", 2.0**30, backoff_factor=2.0**-15)
    for step in range(5):
        ours.trainer.step(inputs_of(ours, range(8), step), 0.01, 0)
    assert (checks, ours.trainer.gpu_step) == ([False, True], "graphed")


@pytest.mark.gpu
def test_cudnn_is_tuned_while_training_and_left_as_it_was(trial):
    ours, seen = trial({"data.limit": 16, "train.precision": "fp32"}), []
    ours.trainer.method.register_forward_hook(
        lambda *_: seen.append(torch.backends.cudnn.benchmark)
    )
    ours.train_epoch()
    assert (ours.trainer.gpu_step, seen, torch.backends.cudnn.benchmark) == ("plain", [True], False)


@pytest.mark.gpu
@pytest.mark.real_gpu
def test_a_share_cannot_take_its_neighbours_memory():
    gpu, total = torch.device("cuda"), torch.cuda.get_device_properties().total_memory
    try:
        limit_memory(0.1)
        assert free_memory(gpu) < 0.1 * total
        with pytest.raises(torch.OutOfMemoryError, match="CUDA out of memory"):
            torch.empty(total // 10, dtype=torch.uint8, device=gpu)
    finally:
        limit_memory(1)


def test_all_that_a_gpu_compiles_is_traced_whole(trial, monkeypatch):
    """The simulated GPU compiles nothing, so torch traces the same functions here, on the CPU."""
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))
    monkeypatch.setattr(compile_module, "compiled", compile_module.compiled.__wrapped__)
    settings = {"augment.extra": "cutmix", "augment.solarize_prob": 0.5, "views.planes": 2}
    ours = trial(ONLINE | settings | {"train.precision": "fp32"}, "cpu")
    make_backbones_compilable(ours.trainer.method)
    with torch.no_grad():
        expected = ours.trainer.method.backbone(batch_of(ours, range(4)).queries[1])
        with compiling():
            features = ours.trainer.method.backbone(batch_of(ours, range(4)).queries[1])
    torch.testing.assert_close(features, expected, atol=1e-3, rtol=1e-3)


def test_a_reused_worker_goes_on_compiling_new_shapes(monkeypatch):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager"))

    @compilable
    def double(x):
        return (2 if torch.compiler.is_compiling() else 0) * x

    def trial(size):
        with compiling():
            return double(torch.ones(size)).sum()

    for size in range(2, 13):
        with ThreadPoolExecutor(1) as thread:
            assert thread.submit(trial, size).result() == 2 * size
    assert double(torch.ones(1)) == 0


def test_the_step_suits_the_trial(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))
    monkeypatch.setattr("shutil.which", lambda name: name)

    def step(settings, device=GPU, distributed=SINGLE_PROCESS):
        config = make_config(settings)
        return choose_step(config, Schedule(config.train, 9469), device, distributed)

    assert [step({"train.epochs": n}) for n in (800, 20, 2)] == ["compiled", "graphed", "plain"]
    assert step({"ssl.method": OWN_METHOD}) == "compiled"
    assert step({"train.gpu_step": "plain"}) == "plain"
    assert (
        step({}, torch.device("cpu")) == step({}, distributed=DistributedContext(0, 2)) == "plain"
    )
    monkeypatch.setattr("shutil.which", lambda name: None)
    assert step(TINY | {"train.epochs": 10**6}) == "graphed"
