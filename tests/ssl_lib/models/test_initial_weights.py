import argparse
import os

import pytest
import safetensors.torch
import torch
import torchvision

from ssl_lib import InputError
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
    encoder = make_backbone(backbone, 3 + depth_channel)
    find_initial_weights(str(init)).load_into(encoder)
    return encoder.eval()


def prefixed(prefix, state):
    return {prefix + name: tensor for name, tensor in state.items()}


SAVED_AS = {
    "torchvision": lambda state: state,
    "no counters": lambda state: {k: v for k, v in state.items() if "num_batches" not in k},
    "lightning": lambda state: {"epoch": 3, "state_dict": prefixed("model.", state)},
    "moco": lambda state: {
        "args": argparse.Namespace(lr=0.03),
        "state_dict": prefixed("module.encoder_k.", {k: v * 0 for k, v in state.items()})
        | prefixed("module.encoder_q.", state),
    },
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_weights_as_people_save_them_and_depth_starts_at_zero(form, resnet, tmp_path):
    torch.save(SAVED_AS[form](resnet.state_dict()), tmp_path / "weights.pth")
    rgbd = torch.randn(2, 4, 32, 32)
    features = started_from(tmp_path / "weights.pth", depth_channel=True)(rgbd)
    torch.testing.assert_close(resnet.fc(features), resnet(rgbd[:, :3]), atol=1e-4, rtol=1e-4)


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


def test_wrong_weights_are_refused(resnet, tmp_path):
    state = resnet.state_dict()
    safetensors.torch.save_file(
        torchvision.models.resnet34().state_dict(), tmp_path / "34.safetensors"
    )
    torch.save(prefixed("a.", state) | prefixed("b.", state), tmp_path / "two.pt")
    torch.save({"w": torch.ones(1)}, tmp_path / "other.pt")
    torch.save(RunsCode(tmp_path / "ran"), tmp_path / "code.pt")
    write(tmp_path / "cut.pt", (tmp_path / "two.pt").read_bytes()[:9999])
    for name, message in {
        "34.safetensors": "does not fit model.backbone.*layer1.2",
        "two.pt": r"several networks \(a\., b\.\)",
        "other.pt": "holds no network",
        "code.pt": "without running code",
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
