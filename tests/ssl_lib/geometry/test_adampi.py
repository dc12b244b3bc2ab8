"""AdaMPI against values computed by its authors' code, and the reading of their checkpoints."""

import json
import os
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import torch

from ssl_lib import InputError
from ssl_lib.geometry.adampi import network as network_module
from ssl_lib.geometry.adampi.colours import spelled
from ssl_lib.geometry.adampi.loading import load_adampi
from ssl_lib.geometry.planes import Planes
from ssl_lib.geometry.render import render
from tests.support.adampi_weights import write_checkpoint

INPUTS = {"image", "disparity", "translations"}


@pytest.fixture(scope="module")
def reference():
    if not os.environ.get("SSL_SWEEP_TEST_ADAMPI"):
        pytest.skip("SSL_SWEEP_TEST_ADAMPI is not set")
    return Path(os.environ["SSL_SWEEP_TEST_ADAMPI"])


@pytest.fixture(scope="module")
def golden(reference):
    return dict(np.load(reference / "golden.npz"))


def watched(network):
    """The inputs and outputs of the network's parts, by the reference's names."""
    seen = defaultdict(list)

    def watch(module, *, given=None, gives=None):
        def hook(_, inputs, output):
            seen[given].append(inputs[0])
            seen[gives].append(output)

        module.register_forward_hook(hook)

    convs = network.decoder.convs
    watch(network.dpn.context_encoder.res_blocks[0], given="pan_input", gives="pan_block0")
    watch(network.dpn.self_attention, given="pan_tokens", gives="pan_attended")
    for n in 1, 5, 6, 8, 9:
        watch(getattr(network.fmn, f"conv{n}"), gives=f"fmn_c{n}")
    watch(convs[spelled("upconv", 4, 0)], given="dec_input")
    for k in range(5):
        watch(convs[spelled("upconv", k, 1)], gives=f"dec_x{k}")
    watch(convs[spelled("dispconv", 0)], gives="dec_raw")

    def decoding(_, inputs):
        neck, features, masks = inputs
        seen["feature_mask"].append(masks[:, 1])
        seen.update({f"enc_e{k}": [each[0]] for k, each in enumerate(features)}, dec_neck=[neck[0]])

    network.decoder.register_forward_pre_hook(decoding)
    return seen


@torch.inference_mode()
def test_every_array_of_the_network_matches(reference, golden, device, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    monkeypatch.setitem(network_module.PIXELS_AT_ONCE, device.type, 3 * 128 * 256)  # uneven chunks
    keys = json.loads((reference / "checkpoint_keys.json").read_text())
    shapes = {each["key"]: each["shape"] for each in keys}
    network = load_adampi(write_checkpoint(tmp_path / "8p.pth", 8, shapes)).to(device)
    weights, seen = network.state_dict(), watched(network)

    rgbd = np.dstack([golden["image"] / 255, golden["disparity"] / 65535]).transpose(2, 0, 1)
    rgbd = torch.tensor(rgbd[None], dtype=torch.float32, device=device)
    planes = network(rgbd)
    blended = planes.blended_with(rgbd[:, :3])
    ours = {name: torch.cat(parts) for name, parts in seen.items() if name} | {
        "weight_sums": torch.stack([weights[key].double().sum() for key in shapes]),
        "plane_disparity": planes.disparity[0],
        "mpi_rgb": planes.colour[0],
        "mpi_sigma": planes.layers[0, :, 0],
        "blended_rgb": blended.colour[0],
        "views": render(blended, torch.tensor(golden["translations"], device=device)[None])[0],
    }
    outputs = {name for name in golden if not (name.endswith("_step") or name.startswith("tiny"))}
    assert ours.keys() == outputs - INPUTS

    for name, values in ours.items():
        steps = tuple(slice(None, None, step) for step in golden.get(f"{name}_step", ()))
        values = values.cpu().numpy()[steps]
        assert values.shape == golden[name].shape, name
        error = np.abs(values - golden[name])
        if name == "views":
            assert (error <= 1e-3).mean(axis=(1, 2, 3)).min() >= 0.999
        else:
            usual = 1e-4 * max(1, np.abs(golden[name]).max())
            assert error.max() <= {"weight_sums": 1e-6, "plane_disparity": 1e-5}.get(name, usual), (
                name
            )


def test_the_renderers_arrays_match(golden, device):
    tiny = {k[5:]: torch.tensor(v, device=device)[None] for k, v in golden.items() if "tiny" in k}
    layers = torch.cat([tiny["sigma"][:, :, None], tiny["rgb"]], dim=2)
    planes = Planes(layers, tiny["plane_disparity"]).blended_with(tiny["image"])
    assert (planes.colour - tiny["blended_rgb"]).abs().max() <= 1e-4
    turned = render(planes, tiny["translations"], tiny["rotations"])
    assert (turned - tiny["views"]).abs().max() <= 2e-3
    moved = render(planes, tiny["translations"][:, :6])  # only the last pose rotates
    assert (moved - tiny["views"][:, :6]).abs().max() <= 2e-3


class Planted:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_wrong_checkpoints_are_refused_and_run_no_code(adampi_checkpoint, tmp_path):
    whole, path = torch.load(adampi_checkpoint), tmp_path / "adampi.pth"
    weights, bias = whole["weight"], "fmn.conv1.layer.0.bias"
    for stored, cause in [
        (whole | {"weight": Planted(tmp_path / "ran")}, "without running code"),
        (weights, "does not hold `weight`"),
        (whole | {"num_planes": 10**6}, "from 2 to 256"),
        (whole | {"weight": {k: v for k, v in weights.items() if k != bias}}, bias),
        (whole | {"weight": weights | {"extra": torch.ones(1)}}, "left over .*: extra"),
        (whole | {"weight": weights | {bias: torch.ones(3)}}, bias),
        (whole | {"weight": weights | {bias: torch.full([16], torch.nan)}}, "not finite"),
    ]:
        torch.save(stored, path)
        with pytest.raises(InputError, match=f"views.checkpoint: .*{cause}"):
            load_adampi(path)
    for content in b"<!DOCTYPE html>Virus scan warning", adampi_checkpoint.read_bytes()[:9999], b"":
        path.write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            load_adampi(path)
    assert not (tmp_path / "ran").exists()

    torch.save(whole, path, _use_new_zipfile_serialization=False)  # as torch did until 2020
    assert load_adampi(path).planes == whole["num_planes"]
