"""MINE against values computed by its authors' code, its checkpoints, and its caches."""

import json
import os
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import torch

from ssl_lib import InputError
from ssl_lib.caches.stages.rendered_views import translations
from ssl_lib.geometry.adampi.colours import spelled
from ssl_lib.geometry.adampi.network import PIXELS_AT_ONCE
from ssl_lib.geometry.cameras import mine_focal
from ssl_lib.geometry.checkpoint_file import CheckpointFile
from ssl_lib.geometry.mine.loading import load_mine, read_planes
from ssl_lib.geometry.mine.network import embedded
from ssl_lib.geometry.planes import Planes
from ssl_lib.geometry.render import render
from tests.ssl_lib.caches.test_views import views_of
from tests.ssl_lib.geometry.test_adampi import Planted
from tests.support.mine_weights import write_checkpoint
from tests.support.samples import cached, catalog_of, write_photos


@pytest.fixture(scope="module")
def reference():
    if not os.environ.get("SSL_SWEEP_TEST_MINE"):
        pytest.skip("SSL_SWEEP_TEST_MINE is not set")
    return Path(os.environ["SSL_SWEEP_TEST_MINE"])


@pytest.fixture(scope="module")
def golden(reference):
    return dict(np.load(reference / "golden.npz"))


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return write_checkpoint(tmp_path_factory.mktemp("mine"), 4)


def watched(network):
    """The outputs of the network's parts, by the reference's names."""
    seen = defaultdict(list)

    def watch(module, name):
        module.register_forward_hook(lambda _, __, output: seen[name].append(output))

    def encoded(_, __, features):
        seen.update({f"enc_e{k}": [each[0]] for k, each in enumerate(features)})

    for k in range(5):
        watch(network.decoder.convs[spelled("upconv", k, 1)], f"dec_x{k}")
    watch(network.decoder.convs[spelled("dispconv", 0)], "dec_raw")
    watch(network.decoder.conv_up2, "dec_neck")
    network.backbone.register_forward_hook(encoded)
    return seen


@torch.inference_mode()
def test_every_array_of_the_network_matches(reference, golden, device, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    monkeypatch.setitem(PIXELS_AT_ONCE, device.type, 3 * 128 * 256)  # uneven chunks
    keys = json.loads((reference / "checkpoint_keys.json").read_text())
    path = write_checkpoint(tmp_path, 8, {each["key"]: each["shape"] for each in keys})
    stored = torch.load(path)
    tensors = [*stored["backbone"].values(), *stored["decoder"].values()]
    network = load_mine(path).to(device)
    seen = watched(network)

    image = torch.tensor(golden["image"], device=device).permute(2, 0, 1)[None] / 255
    planes = network(image)
    blended = planes.blended_with(image)
    ours = {name: torch.cat(parts) for name, parts in seen.items()} | {
        "dec_neck": seen["dec_neck"][0][0],
        "weight_sums": torch.stack([each.double().sum() for each in tensors]),
        "plane_disparity": planes.disparity[0],
        "embedding": embedded(planes.disparity[0]),
        "mpi_rgb": planes.colour[0],
        "mpi_sigma": planes.layers[0, :, 0],
        "blended_rgb": blended.colour[0],
        "views": render(blended, torch.tensor(golden["translations"], device=device)[None])[0],
    }
    outputs = {name for name in golden if not (name.endswith("_step") or name.startswith("tiny"))}
    assert ours.keys() == outputs - {"image", "translations"}

    tolerances = {"weight_sums": 1e-6, "plane_disparity": 1e-6, "embedding": 2e-4}
    for name, values in ours.items():
        steps = tuple(slice(None, None, step) for step in golden.get(f"{name}_step", ()))
        usual = 1e-4 * max(1, np.abs(golden[name]).max())
        actual, allowed = values.cpu().numpy()[steps], tolerances.get(name, usual)
        np.testing.assert_allclose(actual, golden[name], 0, allowed, err_msg=name)
    assert (planes.layers[0, :, 0] - ours["dec_raw"][:, 3].abs()).mean().item() == pytest.approx(
        1e-4, rel=0.01
    )


def test_the_renderers_arrays_match(golden, device):
    tiny = {k[5:]: torch.tensor(v, device=device)[None] for k, v in golden.items() if "tiny" in k}
    layers = torch.cat([tiny["sigma"][:, :, None], tiny["rgb"]], dim=2)
    planes = Planes(layers, tiny["plane_disparity"], mine_focal(12, 20)).blended_with(tiny["image"])
    assert (planes.colour - tiny["blended_rgb"]).abs().max() <= 1e-4
    turned = render(planes, tiny["translations"], tiny["rotations"])
    assert (turned - tiny["views"]).abs().max() <= 1e-4
    moved = render(planes, tiny["translations"][:, :4])  # only the last pose rotates
    assert (moved - tiny["views"][:, :4]).abs().max() <= 1e-4


def test_wrong_checkpoints_are_refused_and_run_no_code(checkpoint, tmp_path):
    whole, path = torch.load(checkpoint), tmp_path / "checkpoint.pth"
    (tmp_path / "params.yaml").write_text("mpi.num_bins_coarse: 4")
    name = "module.conv_up1.1.bias"
    unprefixed = {k.removeprefix("module."): v for k, v in whole["decoder"].items()}
    for stored, cause in [
        ({"backbone": Planted(tmp_path / "ran")}, "without running code"),
        ({"num_planes": 4, "weight": {}}, "does not hold `backbone` and `decoder`"),
        ({"backbone": {}, "decoder": {name: torch.ones(3)}}, "missing.*: backbone.encoder"),
        (whole | {"decoder": whole["decoder"] | {name: torch.ones(256) / 0}}, "not finite"),
    ]:
        torch.save(stored, path)
        with pytest.raises(InputError, match=f"views.checkpoint: .*{cause}.* should be MINE's"):
            load_mine(path)
    assert not (tmp_path / "ran").exists()

    torch.save(whole | {"decoder": unprefixed | {"surplus": torch.ones(1)}}, path)
    assert torch.equal(load_mine(path).decoder.conv_up1[1].bias, whole["decoder"][name])


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        (None, "has no params.yaml beside it"),
        ("<html>{", "no mpi.num_bins_coarse from 2 to 256"),
        ("a: [", "not plain YAML"),
        ("mpi.num_bins_coarse: 1000", "from 2 to 256"),
        ("mpi.num_bins_coarse: 32\nmpi.use_alpha: true", "trained with mpi.use_alpha True"),
    ],
)
def test_wrong_params_are_refused(params, cause, tmp_path):
    if params:
        (tmp_path / "params.yaml").write_text(params)
    with pytest.raises(InputError, match=cause):
        read_planes(CheckpointFile(f"{tmp_path}/checkpoint.pth", "MINE's"))


@pytest.mark.parametrize(("file", "cause"), [(None, "needs views.checkpoint"), ("x", "not a file")])
def test_missing_weights_are_refused(file, cause, cache):
    settings = {"views.mode": "cached", "views.synthesizer": "MINE", "views.checkpoint": file}
    with pytest.raises(InputError, match=cause):
        catalog_of("scenes", cache, settings | {"data.limit": 6})


def test_its_views_need_no_depth_and_online_ones_have_its_camera(checkpoint, cache, tmp_path):
    photos = write_photos(tmp_path / "photos", {"train/a": 2, "train/b": 1, "val/a": 1, "val/b": 1})
    settings = {"views.synthesizer": "mine", "views.checkpoint": checkpoint, "views.count": 1}
    settings |= {"views.input_height": 128, "views.input_width": 128, "depth.model": "nowhere"}
    settings["eval.protocol"] = "paper"
    stored, online = (
        cached(photos, cache, settings | {"views.mode": mode}) for mode in ("cached", "online")
    )
    assert stored.depth is None and online.cached_dataset().views.focal == (0.5, 0.5)

    class SameCameras:
        def uniform(self, *_):
            moves = [translations(x, (1, 1, 1), 1) for x in stored.split()[0].train]
            return np.stack(moves)

    (first, originals), (second, _) = views_of(stored, 1), views_of(online, 1, rng=SameCameras())
    assert (first - second).abs().mean() < 0.004 and (first - originals).abs().mean() > 0.02
