"""Models in timm's and transformers' formats: as they are, trained further, and exported."""

import json
import math
import shutil

import pytest
import timm
import torch
import transformers

from ssl_lib import InputError, load_encoder, make_config
from ssl_lib.io.storage import Folder
from ssl_lib.pretrained.export import write_export
from ssl_lib.pretrained.frozen import read_encoder
from tests.support.downloads import features_by_library, write_timm, write_transformers
from tests.support.samples import SCENES, photo, trial_of

PHOTOS = [photo(name, size) for name, size in (("wide", (90, 60)), ("tall", (50, 70)))]
KINDS = ("efficientnet", "timm_vit", "dinov2", "vit", "resnet", "clip")


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    root = tmp_path_factory.mktemp("downloads")
    write_timm(root / "efficientnet")
    write_timm(root / "timm_vit", "test_vit", img_size=32, patch_size=8, depth=2)
    for kind in KINDS[2:]:
        write_transformers(root / kind, kind)
    return root


@torch.no_grad()
def assert_close(ours, theirs):
    assert (theirs[0] - theirs[1]).abs().max() > 1e-2 * theirs.abs().max()
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-4 * float(theirs.abs().max()))


@pytest.mark.parametrize("kind", KINDS)
def test_a_download_and_its_export_give_their_own_librarys_features(kind, downloads, tmp_path):
    expected = features_by_library(downloads / kind, PHOTOS)
    assert_close(load_encoder(downloads / kind).embed(PHOTOS), expected)
    write_export(Folder(str(tmp_path)), read_encoder(downloads / kind))
    assert_close(features_by_library(tmp_path, PHOTOS), expected)
    assert_close(load_encoder(tmp_path).embed(PHOTOS), expected)


@pytest.mark.parametrize(
    "name",
    [
        "timm/resnet18.a1_in1k",
        "microsoft/resnet-50",
        "facebook/dinov2-small",
        pytest.param("google/vit-base-patch16-224", marks=pytest.mark.slow),
    ],
)
def test_a_hub_model_gives_its_own_librarys_features(name, real_data):
    assert_close(load_encoder(name).embed(PHOTOS), features_by_library(name, PHOTOS))


def test_a_size_scales_the_makers_preprocessing(downloads, tmp_path):
    folder = downloads / "efficientnet"
    assert_close(
        load_encoder(f"{folder}:48px").embed(PHOTOS), features_by_library(folder, PHOTOS, 48)
    )
    shutil.copytree(downloads / "dinov2", tmp_path, dirs_exist_ok=True)
    halved = {"size": {"shortest_edge": 20}, "crop_size": {"height": 16, "width": 16}}
    transformers.BitImageProcessor(**halved).save_pretrained(tmp_path)
    ours = load_encoder(f"{downloads / 'dinov2'}:16px").embed(PHOTOS)
    assert_close(ours, features_by_library(tmp_path, PHOTOS))
    with pytest.raises(InputError, match=r"does not take 30 px\. The nearest size is 32px"):
        load_encoder(f"{downloads / 'dinov2'}:30px")


@pytest.mark.parametrize("kind", KINDS[:-1])
def test_it_goes_on_training_with_depth_and_its_library_loads_the_export(
    kind, downloads, shared_cache, tmp_path
):
    settings = SCENES | {"model.init": downloads / kind, "model.backbone": None, "train.epochs": 1}
    settings |= {"data.crop_size": 22, "data.limit": 18, "train.precision": "fp32"}
    settings |= {"ssl.method": "moco", "augment.small_crops": 1, "train.lr": 10}
    trial = trial_of("scenes", shared_cache, tmp_path / "trial", settings)
    side, backbone = trial.config.data.crop_size, trial.trainer.method.backbone
    assert side == (22 if kind in ("efficientnet", "resnet") else 24)
    rgbd = torch.randn(2, 4, side, side)
    before = load_encoder(downloads / kind)(rgbd[:, :3])
    assert_close(backbone.eval()(rgbd), before)

    backbone.train()
    assert list(trial.run()) == [1] and math.isfinite(trial.history[0]["loss"])
    after = backbone.eval()(rgbd)
    assert not torch.allclose(after, before)
    write_export(Folder(str(export := tmp_path / "export")), read_encoder(tmp_path / "trial"))
    assert_close(load_encoder(export)(rgbd), after)
    if kind in KINDS[:2]:
        theirs = timm.create_model(f"local-dir:{export}", pretrained=True).eval()(rgbd)
    elif kind == "vit":
        model = transformers.AutoModel.from_pretrained(export, add_pooling_layer=False)
        theirs = model(rgbd, interpolate_pos_encoding=True).last_hidden_state[:, 0]
    else:
        theirs = transformers.AutoModel.from_pretrained(export)(rgbd).pooler_output.flatten(1)
    assert_close(theirs, after)
    for init in export, tmp_path / "trial/last.safetensors":
        again = trial_of("scenes", shared_cache, tmp_path / "next", settings | {"model.init": init})
        assert_close(again.trainer.method.backbone.eval()(rgbd), after)


def test_a_trial_standardises_as_the_makers_do(downloads, shared_cache, tmp_path):
    settings = {"model.init": downloads / "efficientnet", "model.backbone": None, "data.limit": 18}
    inputs = trial_of("scenes", shared_cache, tmp_path, settings).loader.augmenter.inputs
    assert (inputs.mean, inputs.std) == ((0.4, 0.5, 0.6), (0.3, 0.2, 0.1))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "mine", "auto_map": {"AutoModel": "code.Mine"}}, "runs no code"),
        ({"model_type": "bert"}, "does not take images"),
        ({"num_hidden_layers": 3}, "does not fit"),
    ],
)
def test_a_model_that_cannot_be_used_is_refused(change, message, downloads, tmp_path):
    shutil.copytree(downloads / "dinov2", tmp_path, dirs_exist_ok=True)
    (tmp_path / "code.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | change))
    with pytest.raises(InputError, match=message):
        load_encoder(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("backbone", "message"),
    [
        ("facebook/dinov2-small", "belongs in model.init"),
        ("resnet18.a1_in1k", "belongs in model.init"),
        ("convnext_tinny", "Did you mean convnext_tiny"),
    ],
)
def test_a_backbone_is_an_architecture_and_never_silently_without_its_weights(backbone, message):
    with pytest.raises(InputError, match=message):
        make_config({"model.backbone": backbone})
