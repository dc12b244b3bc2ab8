"""The renderer, against a direct implementation of AdaMPI's; and `layered`, against true views."""

import numpy as np
import pytest
import torch

from benchmarks.direct_renderer import render_directly
from benchmarks.view_accuracy import compare
from ssl_lib.geometry import render as render_module
from ssl_lib.geometry.cameras import FOCAL
from ssl_lib.geometry.layered import layered
from ssl_lib.geometry.planes import Planes
from ssl_lib.geometry.render import render

STILL = torch.zeros(1, 1, 3)


def random_planes(images, count, channels, height, width):
    disparity = (0.05 + torch.rand(images, count)).sort(descending=True).values
    return Planes(torch.rand(images, count, channels, height, width), disparity)


def card(size=64):
    """A red square at disparity 1, before a green wall at 0.25 with a blue mark on it."""
    rgbd = torch.tensor([0, 1, 0, 0.25]).view(1, 4, 1, 1).repeat(1, 1, size, size)
    rgbd[..., 24:40, 24:40] = torch.tensor([1.0, 0, 0, 1]).view(4, 1, 1)
    rgbd[:, 2, 8:12, 8:12] = 1
    return rgbd


def centre_of(weights):
    rows, columns = torch.meshgrid(*map(torch.arange, weights.shape), indexing="ij")
    return np.array([float((weights * at).sum() / weights.sum()) for at in (columns, rows)])


@pytest.mark.parametrize("seed", range(6))
def test_any_batch_and_pose_matches_the_direct_renderer(seed, device, monkeypatch):
    torch.manual_seed(seed)
    height, width = torch.randint(2, 30, (2,)).tolist()
    monkeypatch.setitem(render_module.PIXELS_AT_ONCE, device.type, 2**seed * height * width)
    planes, moves = random_planes(3, 5, 4, height, width), 3 * torch.rand(3, 5, 3) - 1.5
    if seed % 3 == 0:
        moves[..., 2] = 0
    if seed == 1:  # AdaMPI may leave its planes out of order, or behind the camera
        planes.disparity[0, 1], planes.disparity[1, -1] = 0.1, -0.2
    twist = 0.1 * torch.randn(3, 5, 3, 3)
    turns = torch.linalg.matrix_exp((twist - twist.mT) * (seed == 2))

    there = Planes(planes.layers.to(device), planes.disparity.to(device))
    views = render(there, moves.to(device), turns.to(device) if seed == 2 else None).cpu()
    for image, camera in np.ndindex(3, 5):
        layers, pose = planes.layers[image], (turns[image, camera], moves[image, camera])
        parts = layers[:, 1:], layers[:, :1], planes.disparity[image], *pose
        expected = render_directly(*(each.double() for each in parts))
        assert (views[image, camera] - expected).abs().max() < 1e-3


@pytest.mark.parametrize("shape", [(40, 40), (17, 90), (1, 5), (1, 1)])
@pytest.mark.parametrize("count", [2, 16])
def test_a_zero_shift_gives_the_photo_and_its_depth_back(shape, count, device):
    torch.manual_seed(0)
    rgbd = torch.rand(1, 4, *shape, device=device)
    for depth in rgbd[:, 3].clone(), 0, 1:
        rgbd[:, 3] = depth
        view = render(layered(rgbd, count), STILL.to(device))[0]
        assert (view[:, :3] - rgbd[:, :3]).abs().max() < 0.1 / 255
        low, spread = rgbd[:, 3].min(), rgbd[:, 3].max() - rgbd[:, 3].min()
        assert (view[:, 3] - (rgbd[:, 3] - low) / spread.clamp(min=1e-3)).abs().max() < 0.02


def test_things_move_by_their_disparity_and_uncover_the_wall(device):
    move = torch.tensor([[[0.4, -0.2, 0]]], device=device)
    red, green, blue, depth = render(layered(card().to(device), 16), move)[0, 0].cpu()
    shift = FOCAL * 64 * np.array([0.4, -0.2])
    assert centre_of(red) == pytest.approx(31.5 + shift, abs=0.3)
    assert centre_of(depth) == pytest.approx(31.5 + shift, abs=0.3)
    assert centre_of(blue) == pytest.approx(9.5 + shift / 4, abs=0.3)
    assert green[26:38, 24:34].min() > 0.99  # where the square was


def test_moving_forward_enlarges_near_things_most():
    red, _, blue, _ = render(layered(card(), 16), torch.tensor([[[0, 0, -0.5]]]))[0, 0]
    assert float(red.sum()) == pytest.approx(16**2 / 0.5**2, rel=0.03)
    assert float(blue.sum()) == pytest.approx(4**2 / 0.875**2, rel=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_no_camera_sees_a_hole(seed):
    """Of a white photo, anything that shows through would be darker."""
    torch.manual_seed(seed)
    coarse = torch.rand(1, 1, 6, 6)
    depth = torch.nn.functional.interpolate(coarse, 48, mode=["nearest", "bilinear"][seed % 2])
    planes = layered(torch.cat([torch.ones(1, 3, 48, 48), depth], dim=1), 4 * 2**seed)
    views = render(planes, (2 * torch.rand(1, 20, 3) - 1) * torch.tensor([2, 2, 0.9]))[0]
    assert views[:, :3].min() > 0.99 and 0 <= views[:, 3].min() <= views[:, 3].max() <= 1


def test_merged_planes_look_the_same_from_the_source_and_alike_from_nearby():
    torch.manual_seed(0)
    planes = random_planes(2, 13, 4, 9, 11)
    still = STILL.expand(2, 1, 3)
    assert planes.merged(4).disparity.shape == (2, 4)
    assert torch.allclose(render(planes.merged(4), still), render(planes, still), atol=1e-4)

    fine, move = layered(card(), 64), torch.tensor([[[0.4, 0.3, 0.1]]])
    assert (render(fine.merged(4), move) - render(fine, move)).abs().mean() < 0.002


def test_views_of_scenes_are_closer_to_the_truth_than_any_flat_shift():
    ours, flat = np.transpose([compare(seed, (0.4, 0.4, 0.1), 64, 16) for seed in range(6)])
    assert (ours > flat).all() and ours.mean() > flat.mean() + 2
