import argparse
import collections
import datetime
import fractions
import os
import types
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import torchvision

from ssl_lib import InputError, make_config
from ssl_lib.config.architecture import Architecture
from ssl_lib.models.backbone import make_backbone
from ssl_lib.models.initial_weights import find_initial_weights
from tests.support.samples import SCENES, trial_of, write


@pytest.fixture(scope="module")
def resnet():
    torch.manual_seed(0)
    resnet = torchvision.models.resnet18()
    resnet(torch.randn(4, 3, 32, 32))  # so that BN's statistics are not the initial ones
    return resnet.eval()


def started_from(init, backbone="resnet18", depth_channel=False):
    encoder = make_backbone(Architecture(backbone), 3 + depth_channel)
    find_initial_weights(str(init)).load_into(encoder)
    return encoder.eval()


def prefixed(prefix, state):
    return {prefix + name: tensor for name, tensor in state.items()}


def zeroed(state):
    return {name: tensor * 0 for name, tensor in state.items()}


def numbered(state):
    resnet = torchvision.models.resnet18()
    resnet.load_state_dict(state)
    return torch.nn.Sequential(*list(resnet.children())[:-1]).state_dict()


SAVED_AS = {
    "torchvision": lambda state: state,
    "no counters": lambda state: {k: v for k, v in state.items() if "num_batches" not in k},
    "lightning": lambda state: {"epoch": 3, "state_dict": prefixed("model.", state)},
    "sequential": lambda state: {"state_dict": prefixed("backbone.", numbered(state))},
    "student and teacher": lambda state: {
        "student": prefixed("module.backbone.", zeroed(state)),
        "teacher": prefixed("backbone.", state),
    },
    "before torch 1.6": lambda state: {"state_dict": state, "best": np.float64(0.7)},
    "moving average": lambda state: {"state_dict": zeroed(state), "state_dict_ema": state},
    "harmless values": lambda state: {
        "model": state,
        "best": np.float64(0.7),
        "rng": np.random.get_state(),
        "data": Path("photos"),
        "when": datetime.datetime(2020, 1, 1),
        "losses": collections.defaultdict(list, train=[1.0]),
        "recent": collections.deque([1, 2]),
        "options": types.SimpleNamespace(lr=fractions.Fraction(1, 3), sizes=range(3)),
        "transform": torchvision.transforms.Resize(8),
    },
    "moco": lambda state: {
        "args": argparse.Namespace(lr=0.03),
        "state_dict": prefixed("module.encoder_k.", zeroed(state))
        | prefixed("module.encoder_q.", state),
    },
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_weights_as_people_save_them_and_depth_starts_at_zero(form, resnet, tmp_path):
    is_zip = {"_use_new_zipfile_serialization": form != "before torch 1.6"}
    torch.save(SAVED_AS[form](resnet.state_dict()), tmp_path / "weights.pth", **is_zip)
    rgbd = torch.randn(2, 4, 32, 32)
    features = started_from(tmp_path / "weights.pth", depth_channel=True)(rgbd)
    torch.testing.assert_close(resnet.fc(features), resnet(rgbd[:, :3]), atol=1e-4, rtol=1e-4)


def test_a_note_says_which_network_is_taken_and_the_other_can_be_chosen(resnet, tmp_path, caplog):
    torch.save(SAVED_AS["student and teacher"](resnet.state_dict()), file := tmp_path / "both.pth")
    assert started_from(file).conv1.weight.any()
    assert "teacher.backbone is taken" in caplog.text and "#student.module.backbone" in caplog.text
    for name in "student", "student.module.backbone":
        assert not started_from(f"{file}#{name}").conv1.weight.any()
    with pytest.raises(InputError, match="#pupil must pick one of"):
        started_from(f"{file}#pupil")


def test_the_backbone_and_the_gentler_defaults_follow_the_weights(tmp_path):
    torch.save(make_backbone(Architecture("tiny_resnet"), 3).state_dict(), tmp_path / "tiny.pth")
    config, scratch = make_config({"model.init": tmp_path / "tiny.pth"}), make_config({})
    assert (config.model.backbone, config.model.freeze_bn) == ("tiny_resnet", True)
    assert config.train.backbone_lr_scale < scratch.train.backbone_lr_scale == 1


def test_a_trial_starts_from_anothers_checkpoints_and_its_key_encoder_does_too(cache, tmp_path):
    first = trial_of("scenes", cache, tmp_path / "first", SCENES | {"train.epochs": 1})
    list(first.run())
    for name in ("best", "last"):
        init = tmp_path / f"first/{name}.safetensors"
        settings = SCENES | {"ssl.method": "moco", "model.init": init, "train.epochs": 0}
        second = trial_of("scenes", cache, tmp_path / name, settings)
        for encoder in (second.trainer.method.backbone, second.trainer.method.key_encoder[0]):
            torch.testing.assert_close(
                encoder.state_dict(), first.trainer.method.backbone.state_dict()
            )
    list(second.run())
    assert second.history[0]["knn_top1"] == first.history[0]["knn_top1"]

    with pytest.raises(InputError, match="has a depth channel"):
        started_from(init, "tiny_resnet")
    with pytest.raises(InputError, match=r"differs in model\.init"):
        other = settings | {"model.init": tmp_path / "first/best.safetensors"}
        trial_of("scenes", cache, tmp_path / "last", other)


class RunsCode:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


class CallsPython(RunsCode):
    def __reduce__(self):
        return exec, (f"open({self.path!r}, 'w')",)


def test_wrong_weights_are_refused(resnet, tmp_path):
    state = resnet.state_dict()
    safetensors.torch.save_file(
        torchvision.models.resnet34().state_dict(), tmp_path / "34.safetensors"
    )
    torch.save(prefixed("a.", state) | prefixed("b.", state), tmp_path / "two.pt")
    torch.save({"w": torch.ones(1)}, tmp_path / "other.pt")
    torch.save(RunsCode(tmp_path / "ran"), tmp_path / "code.pt")
    torch.save({"a": CallsPython(tmp_path / "ran")}, tmp_path / "python.pt")
    write(tmp_path / "cut.pt", (tmp_path / "two.pt").read_bytes()[:9999])
    for name, message in {
        "34.safetensors": "does not fit model.backbone.*layer1.2",
        "two.pt": r"several networks \(a\., b\.\)",
        "other.pt": "holds no network",
        "code.pt": "without running code",
        "python.pt": "holds no network",
        "cut.pt": "damaged",
        "absent.pt": "No such file",
    }.items():
        with pytest.raises(InputError, match=message):
            started_from(tmp_path / name)
    assert not (tmp_path / "ran").exists()
    started_from(tmp_path / "34.safetensors", "resnet34")


def test_timms_weights_tell_real_photos_apart(real_data, cache, tmp_path):
    settings = {"model.init": "timm/resnet18.a1_in1k", "train.epochs": 0, "eval.protocol": "paper"}
    sizes = {
        "model.backbone": "resnet18",
        "data.limit": 100,
        "data.image_size": 160,
        "data.crop_size": 160,
    }
    trial = trial_of(real_data / "imagenette-small", cache, tmp_path, settings | sizes)
    list(trial.run())
    assert trial.history[0]["knn_top1"] > 0.8
