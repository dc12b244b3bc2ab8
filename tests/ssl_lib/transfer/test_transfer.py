"""Fine-tuning: its networks, its loop and its command."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image

from ssl_lib.config.settings import Train, Transfer
from ssl_lib.io import heartbeat
from ssl_lib.io.storage import Folder
from ssl_lib.pretrained.frozen import read_encoder
from ssl_lib.transfer import recipes
from ssl_lib.transfer.data.benchmark import VOID, Thing
from ssl_lib.transfer.data.scenes import read_scenes
from ssl_lib.transfer.data.sources import read_benchmark
from ssl_lib.transfer.fcn import Fcn, dilate
from ssl_lib.transfer.finetune import FineTuning
from ssl_lib.transfer.picture import SHOWN
from ssl_lib.transfer.rcnn import Rcnn
from ssl_lib.transfer.spec import make_transfer_spec
from tests.support import annotated
from tests.support.annotated import WRITERS
from tests.support.samples import SCENES, as_options, invoke, trial_of, write

SMALL = recipes.FOR_THINGS["scenes"]
BRIEF = {"steps": 2, "batch_size": 2, "limit": 2, "size": 48}


@pytest.fixture(scope="module")
def encoder(shared_cache, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trial")
    list(trial_of("scenes", shared_cache, folder, SCENES | {"train.epochs": 0}).run())
    return folder


def tuning_of(task, encoder, folder, device="cpu", precision="auto", **settings):
    spec = make_transfer_spec(task, "scenes", Transfer(**BRIEF | settings))
    parts = read_encoder(encoder), Train(precision=precision), Folder(str(folder))
    return FineTuning(spec, *parts, torch.device(device))


def transfer(encoder, task, data, out, *options, **settings):
    given = as_options({f"transfer.{k}": v for k, v in (BRIEF | settings).items()})
    return invoke(
        "transfer", encoder, "--task", task, "--data", data, "--out", out, *given, *options
    )


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_a_dilated_resnet_is_the_plain_one_at_more_places(name):
    torch.manual_seed(0)
    resnet, image = torchvision.models.get_model(name).eval(), torch.randn(1, 3, 64, 64)
    body = torch.nn.Sequential(*[*resnet.children()][:-2])
    plain = body(image)
    dilate(resnet.layer3, 2), dilate(resnet.layer4, 4)
    assert body(image).shape[2:] == (8, 8)
    torch.testing.assert_close(body(image)[..., ::4, ::4], plain, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_augmented_targets_stay_on_their_things(seed):
    """The scenes' things are coloured, and their backdrop is dark."""
    photo, resnet = read_scenes("instance").train[seed], torchvision.models.resnet18()
    rcnn = Rcnn(resnet, 512, 6, SMALL, "fp32", masks=True)
    pixels, targets = rcnn.example(photo, np.random.default_rng(seed))
    assert torch.equal(targets["masks"].any(dim=0).bool(), pixels.amax(dim=0) > 110)
    boxes = [Thing.of_mask(0, mask).box for mask in targets["masks"].numpy()]
    assert (
        targets["boxes"].tolist() == [*map(list, boxes)] and (targets["labels"] == seed + 1).all()
    )

    fcn = Fcn(resnet, 512, 7, recipes.ADE20K, "fp32")
    fcn.recipe = replace(recipes.ADE20K, size=96)
    pixels, labels = fcn.example(photo, np.random.default_rng(seed))
    is_bright, is_scored = pixels.amax(dim=0) > 0, labels != VOID
    assert (is_bright == (labels == seed + 1))[is_scored].float().mean() > 0.95
    assert labels.shape == (96, 96) and not pixels[:, ~is_scored].any()


@pytest.mark.parametrize("task", ["instance", "semantic"])
def test_a_resumed_fine_tuning_is_exactly_an_undisturbed_one(task, encoder, tmp_path):
    whole = tuning_of(task, encoder, tmp_path / "whole")
    before = {name: each.clone() for name, each in whole.network.named_parameters()}
    assert [row["step"] for row in whole.run()] == [1, 2]
    assert not [k for k, v in whole.network.named_parameters() if torch.equal(v, before[k])]
    next(tuning_of(task, encoder, tmp_path / "parts").run())
    resumed = tuning_of(task, encoder, tmp_path / "parts")
    assert [row["step"] for row in resumed.run()] == [2]
    assert all(resumed.state[name] == whole.state[name] for name in ("history", "figures"))
    expected = whole.optimizer_state.tensors()
    assert all(
        torch.equal(value, expected[k]) for k, value in resumed.optimizer_state.tensors().items()
    )


def test_the_watchdog_sees_each_step_and_each_test_image(encoder, tmp_path, monkeypatch):
    tuning, seen = tuning_of("semantic", encoder, tmp_path), []
    monkeypatch.setattr("ssl_lib.io.addresses.beat", lambda: None)  # files do not count here
    seen += [heartbeat.beats, *(heartbeat.beats for _ in tuning.run())]
    assert seen[0] < seen[1] < seen[2] <= heartbeat.beats - len(tuning.benchmark.test[SHOWN:])


@pytest.mark.parametrize(
    ("task", "least"),
    [("semantic", {"miou": 0.25}), ("instance", {"box_ap50": 0.25, "ap50": 0.06})],
)
def test_fine_tuning_learns(task, least, encoder, tmp_path):
    def scores(steps):
        settings = {"steps": steps, "batch_size": 4, "limit": 48, "size": 96, "lr": 0.04}
        tuning = tuning_of(task, encoder, tmp_path / str(steps), precision="fp32", **settings)
        list(tuning.run())
        return tuning.state["figures"]

    untrained, trained = scores(0), scores(250)
    for name, bound in least.items():
        assert untrained[name] < bound / 2 and trained[name] > bound, (untrained, trained)


def test_it_starts_from_the_encoder_and_again_after_damage(encoder, tmp_path, caplog):
    first = tuning_of("detect", encoder, tmp_path)
    stem = read_encoder(encoder).tensors["conv1.weight"]
    assert torch.equal(first.network.model.backbone[0].weight, stem[:, :3])
    row = next(first.run())
    write(tmp_path / "last.safetensors", b"cut")
    assert next(tuning_of("detect", encoder, tmp_path).run()) == row
    assert "starts again" in caplog.text


@pytest.mark.parametrize("precision", ["bf16", "fp32"])
def test_boxes_are_not_rounded_to_the_networks_precision(precision, device, encoder, tmp_path):
    tuning = tuning_of("instance", encoder, tmp_path, device, precision, images_at_once=1)
    assert all(math.isfinite(row["loss"]) for row in tuning.run())
    with torch.no_grad():
        boxes = torch.tensor([x.box for x in tuning.network.predict(Image.new("RGB", (900, 700)))])
    assert len(boxes) and not torch.equal(boxes, boxes.bfloat16().float())


def test_an_image_in_which_nothing_is_found():
    rcnn = Rcnn(torchvision.models.resnet18(), 512, 6, replace(SMALL, least_score=1), "bf16", True)
    assert rcnn.eval().predict(Image.new("RGB", (50, 30))) == []


@pytest.mark.parametrize(("kind", "task"), annotated.TASKS)
def test_the_command_runs_on_each_format(kind, task, encoder, tmp_path, monkeypatch):
    """One step learns nothing, so after predicting, the network is made to give the true answer."""
    monkeypatch.setitem(recipes.FOR_THINGS, kind, replace(SMALL, scales=(0.8, 1), regions=4))
    data, network = WRITERS[kind](tmp_path), Fcn if task == "semantic" else Rcnn
    truths = iter(annotated.perfect_predictions(read_benchmark(str(data), task, 4), task))
    predict = network.predict
    monkeypatch.setattr(network, "predict", lambda *given: [predict(*given), next(truths)][1])
    result = transfer(encoder, task, data, tmp_path / "out", steps=1, limit=4)
    assert result.exit_code == 0 and "with depth set to 0" in result.output, result.output
    state = json.loads((tmp_path / "out/transfer.json").read_text())
    assert state["status"] == "completed" and len(state["figures"]) >= 3
    assert state["figures"] == pytest.approx(dict.fromkeys(state["figures"], 1))
    assert Image.open(tmp_path / "out/predictions.png").height > 500


def test_the_command_repeats_nothing_and_mixes_nothing(encoder, tmp_path):
    out = tmp_path / "out"
    assert "Compute" in transfer(encoder, "semantic", "scenes", out, "--dry-run").output
    assert not out.exists() and "Step" in transfer(encoder, "semantic", "scenes", out).output
    again = transfer(encoder, "Semantic", "scenes", out).output
    assert "mIoU" in again and "Step" not in again
    for result, message in (
        (transfer(encoder, "semantic", "scenes", out, steps=3), "differs in its steps"),
        (transfer(encoder, "detect", "scenes", encoder), "would be overwritten"),
        (transfer(encoder, "boxes", "scenes", out), "detect or instance or semantic"),
        (transfer(encoder, "detect", tmp_path / "none", out), "does not exist"),
        (transfer(encoder, "detect", "scenes", out, "--set", "train.lr=1"), "no effect here"),
        (transfer(out / "last.safetensors", "detect", "scenes", out), "not an encoder"),
    ):
        assert result.exit_code == 2 and message in result.output, result.output


def test_divergence_gives_no_figures(encoder, tmp_path):
    result = transfer(encoder, "detect", "scenes", tmp_path, lr=1e30, steps=5)
    assert result.exit_code == 1 and "the loss became" in result.output
    assert "figures" not in json.loads((tmp_path / "transfer.json").read_text())
    assert transfer(encoder, "detect", "scenes", tmp_path, steps=1).exit_code == 0


def test_running_out_of_memory_names_the_remedy(encoder, tmp_path, monkeypatch):
    def loss(self, examples, real=Fcn.loss):
        if len(examples) > 1:
            raise torch.OutOfMemoryError
        return real(self, examples)

    monkeypatch.setattr(Fcn, "loss", loss)
    result = transfer(encoder, "semantic", "scenes", tmp_path, steps=1)
    assert result.exit_code == 1 and "Lower transfer.images_at_once" in result.output
    assert (
        transfer(encoder, "semantic", "scenes", tmp_path, steps=1, images_at_once=1).exit_code == 0
    )
