"""What a method may declare beyond its loss, shown on a small one in the manner of DINO."""

import math

import pytest
import torch

from ssl_lib import load_encoder
from ssl_lib.config.resolve import make_config
from ssl_lib.errors import InputError
from ssl_lib.models.tiny_resnet import TinyResNet
from tests.support.samples import SCENES, as_options, invoke, trial_of, write

SOURCE = """
import copy, torch
from torch import nn
from ssl_lib import Method

class Distilled(Method):
    class Options(Method.Options):
        hidden_dim: int = 1
        output_dim: int = 1
        sharpness: float = 1.0

    encoder_name = "teacher"
    loss_scale_options = ("sharpness",)

    def __init__(self, backbone, width, options):
        super().__init__()
        self.backbone, self.teacher = backbone, copy.deepcopy(backbone).requires_grad_(False)
        self.encoder = nn.Linear(width, width)  # a name that the base class must leave free
        self.events = nn.Buffer(torch.zeros(3, 8))  # the progress at each call of each kind
        self.calls = nn.Buffer(torch.zeros((), dtype=torch.long))
        self.progress = nn.Buffer(torch.zeros(()))

    def before_step(self, progress):
        self.progress.fill_(progress)

    def forward(self, batch):
        self.events[0].index_copy_(0, self.calls[None], self.progress[None])
        student = self.encoder(self.backbone(batch.queries[0]))
        return (student - self.teacher(batch.keys[1])).square().mean()

    def after_step(self, progress):
        self.events[1].index_fill_(0, self.calls[None], progress)
        self.calls += 1
        torch._foreach_lerp_([*self.teacher.parameters()], [*self.backbone.parameters()], 0.5)

    def parameter_groups(self):
        return [{"params": self.encoder.parameters(), "lr_scale": lambda done: float(done >= 0.5)}]

    @classmethod
    def plan_notes(cls, config, train_images):
        return [f"It will see {train_images} images."]
"""


@pytest.fixture
def method(tmp_path):
    return f"{write(tmp_path / 'distilled.py', SOURCE.encode())}:Distilled"


def test_hooks_groups_and_the_named_encoder_work_without_a_projector(
    method, device, shared_cache, tmp_path
):
    settings = SCENES | {"ssl.method": method, "data.limit": 32, "train.precision": "fp32"}
    settings |= {"train.gpu_step": "graphed"}
    trial = trial_of("scenes", shared_cache, tmp_path / "out", settings, device)
    ours, epochs = trial.trainer.method, trial.run()
    untrained = ours.encoder.weight.detach().clone()
    next(epochs)
    assert torch.equal(ours.encoder.weight, untrained)
    best = load_encoder(tmp_path / "out").backbone.conv1.weight.to(device)
    assert torch.equal(best, ours.teacher.conv1.weight)
    assert not torch.equal(best, ours.backbone.conv1.weight)
    next(epochs)
    assert not torch.equal(ours.encoder.weight, untrained)
    assert ours.events[:2, :5].tolist() == [[0, 0.25, 0.5, 0.75, 0]] * 2
    assert (trial.trainer.embedding_width, trial.trainer.why_slower) == (TinyResNet.width, None)


def planned(tmp_path, method, text=""):
    space = write(tmp_path / "space.yaml", text.encode() or b"run_cap: 1")
    options = as_options({"ssl.method": method, "data.limit": 18})
    return invoke("run", space, "--demo", "--dry-run", "--cache", tmp_path / "cache", *options)


def test_the_plan_takes_its_notes_and_its_losss_scale_from_the_method(method, tmp_path):
    assert "It will see 18 images." in planned(tmp_path, method).output
    swept = "metric: loss\nparameters: {ssl.options.%s: {values: [1, 2]}}"
    assert planned(tmp_path, method, swept % "hidden_dim").exit_code == 0
    refused = planned(tmp_path, method, swept % "sharpness").stderr
    assert "loss cannot rank trials that differ in ssl.options.sharpness" in refused


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"teacher"', '"encoder"', "neither the backbone nor a copy of it"),
        ('"teacher"', '"nobody"', "no attribute `nobody`"),
        ('"lr_scale"', '"lr"', "may have lr_scale, weight_decay and fix_lr"),
        ("loss_scale_options", "cached_stages", "'sharpness', which is not a MethodStage"),
    ],
)
def test_a_wrong_declaration_is_refused_in_the_plan(old, new, message, tmp_path):
    file = write(tmp_path / "wrong.py", SOURCE.replace(old, new).encode())
    result = planned(tmp_path, f"{file}:Distilled")
    assert result.exit_code == 2 and message in result.stderr, result.output


def test_thawing_a_parameter_that_no_optimiser_holds_is_refused(method, shared_cache, tmp_path):
    trial = trial_of("scenes", shared_cache, tmp_path / "out", SCENES | {"ssl.method": method})
    trial.trainer.method.teacher.requires_grad_(True)
    with pytest.raises(InputError, match=r"teacher\.conv1\.weight has a gradient"):
        trial.train_epoch()


@pytest.mark.parametrize(
    ("declaration", "value"), [('str = ""', ""), ('float = float("inf")', math.inf)]
)
def test_an_options_own_default_is_taken_as_it_is(declaration, value, tmp_path):
    file = write(tmp_path / "odd.py", SOURCE.replace("float = 1.0", declaration).encode())
    assert make_config({"ssl.method": f"{file}:Distilled"}).ssl.options.sharpness == value


def test_the_plan_warns_of_another_optimiser_at_the_usual_rate(tmp_path):
    assert "chosen for sgd" in planned(tmp_path, "byol", "config: {train.optimizer: lars}").output
    own_rate = "config: {train.optimizer: lars, train.lr_scale: 5}"
    assert "chosen for" not in planned(tmp_path, "byol", own_rate).output
