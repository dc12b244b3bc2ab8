"""`model.backbone: FILE.py:FUNCTION`, and `model.trainable_blocks`."""

import pickle
import runpy
import shutil

import pytest
import safetensors.torch
import torch
from torch.utils.flop_counter import FlopCounterMode

from ssl_lib import InputError, load_encoder, make_config
from ssl_lib.config.architecture import Architecture
from ssl_lib.io.storage import Folder
from ssl_lib.models.backbone import make_backbone
from ssl_lib.pretrained.export import write_export
from ssl_lib.pretrained.frozen import read_encoder
from tests.support.samples import SCENES, trial_of, write

SOURCE = """
from torch import nn

class Network(nn.Module):
    image_mean, image_std = (0.1, 0.2, 0.3), (0.5, 0.5, 0.5)

    def __init__(self):
        super().__init__()
        self.last = nn.Linear(8, 6)  # defined first, and run last
        self.first, self.norm = nn.Conv2d(3, 4, 3, 2), nn.BatchNorm2d(4)
        self.second = nn.Conv2d(4, 8, 3, 2)

    def forward(self, images):
        return self.last(self.second(self.norm(self.first(images)).relu()).mean(dim=(2, 3)))

def build():
    return Network()
"""


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    return write(tmp_path / "code/my net.py", SOURCE.encode())


def test_it_trains_with_depth_and_its_export_needs_only_its_file(file, shared_cache, tmp_path):
    settings = SCENES | {"model.backbone": f"{file}:build", "data.limit": 18, "train.epochs": 1}
    trial = trial_of("scenes", shared_cache, tmp_path / "trial", settings)
    assert list(trial.run()) == [1] and trial.loader.augmenter.inputs.mean[:3] == (0.1, 0.2, 0.3)
    rgbd = torch.randn(2, 4, 16, 16) * torch.tensor([1, 1, 1, 0])[:, None, None]
    expected = trial.trainer.method.backbone.eval()(rgbd)

    export = tmp_path / "export"
    write_export(Folder(str(export)), read_encoder(tmp_path / "trial").without_depth())
    theirs = runpy.run_path(str(file))["build"]().eval()
    theirs.load_state_dict(safetensors.torch.load_file(export / "model.safetensors"))
    for network in theirs, load_encoder(export):
        torch.testing.assert_close(network(rgbd[:, :3]), expected)

    config, moved = pickle.dumps(trial.config), shutil.move(file, export)
    torch.testing.assert_close(load_encoder(tmp_path / "trial")(rgbd), expected)

    shutil.rmtree(tmp_path / "home")  # as for someone else, who is sent the file with the weights
    shutil.copy(moved, file)
    assert pickle.loads(config).model.architecture.load().width == 6
    with pytest.raises(InputError, match="No stored code is run unasked"):
        load_encoder(sent := shutil.copytree(export, tmp_path / "sent"))
    for backbone in f"{moved}:build", None:
        torch.testing.assert_close(load_encoder(sent, backbone=backbone)(rgbd[:, :3]), expected)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def build", "def built", "no function named build. Did you mean built"),
        ("return Network()", "return 3", "must return an nn.Module, not a int"),
        ("return Network()", "return 1 / 0", "line 17: ZeroDivisionError"),
        ("return self.last(", "return images or self.last(", "cannot be used as a backbone"),
        ("return Network()", "return nn.Conv2d(3, 4, 1)", r"shape \(N, width\)"),
    ],
)
def test_a_fault_in_the_file_is_named(old, new, message, file):
    write(file, SOURCE.replace(old, new).encode())
    with pytest.raises(InputError, match=message):
        make_config({"model.backbone": f"{file}:build"})


def test_only_the_last_blocks_learn_and_the_rest_keep_their_statistics(
    file, shared_cache, tmp_path
):
    settings = {"model.backbone": f"{file}:build", "model.trainable_blocks": 2, "data.limit": 18}
    trial = trial_of("scenes", shared_cache, tmp_path, settings)
    backbone = trial.trainer.method.backbone
    before = {name: each.clone() for name, each in backbone.stored_state().items()}
    list(trial.run())
    after = backbone.stored_state()
    changed = {k.partition(".")[0] for k in before if not torch.equal(before[k], after[k])}
    assert changed == {"second", "last"}
    with pytest.raises(InputError, match=r"has to learn to read depth\.channel"):
        trial_of("scenes", shared_cache, tmp_path / "depth", settings | SCENES)


@pytest.mark.parametrize("name", ["tiny_resnet", "tiny_transformer", "test_convnext"])
def test_frozen_blocks_cost_no_backward_pass(name):
    def backward_flops(trainable_blocks):
        backbone = make_backbone(Architecture(name), 3).freeze(trainable_blocks)
        loss = backbone(torch.rand(2, 3, 32, 32)).square().sum()
        with FlopCounterMode(display=False) as counter:
            loss.backward()
        return counter.get_total_flops()

    assert 0 < backward_flops(1) < 0.4 * backward_flops(None) == 0.4 * backward_flops(99)


def test_timms_oddities_are_taken_as_they_are():
    assert make_config({"model.backbone": "pit_ti_224"}).data.crop_size == 224
    assert make_config({"model.backbone": "pvt_v2_b0"}).data.crop_size == 128
    with pytest.raises(InputError, match="does not start with a plain one"):
        make_backbone(Architecture("test_nfnet"), 4)
