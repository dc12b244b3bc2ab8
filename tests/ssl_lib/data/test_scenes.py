import numpy as np
import pytest
import torch

from ssl_lib.data.inputs.rgb import RGB
from ssl_lib.data.scenes.scene import HALF_VIEW, SHAPES, Scene
from ssl_lib.data.scenes.solids import BOX, CYLINDER, PYRAMID, SPHERE, rotation
from ssl_lib.evaluate.knn import knn_predict
from tests.support.samples import cached

EYE = np.zeros(3)


@pytest.mark.parametrize(
    ("solid", "distance", "normal"),
    [
        (SPHERE.scaled(2), 3, (0, 0, -1)),
        (SPHERE.moved((0.6, 0, 0)), 4.2, (-0.6, 0, -0.8)),
        (BOX.scaled((1, 1, 0.5)), 4.5, (0, 0, -1)),
        (BOX.turned(rotation(yaw=np.pi / 6)), 5 - 2 / 3**0.5, (-0.5, 0, -(3**0.5) / 2)),
        (CYLINDER.scaled((1, 3, 1)).turned(rotation(pitch=np.pi / 2)), 2, (0, 0, -1)),
        (PYRAMID, 4.5, (0, -1 / 5**0.5, -2 / 5**0.5)),
    ],
)
def test_hand_worked_hits(solid, distance, normal):
    distances, normals = solid.moved((0, 0, 5)).hit(EYE, np.array([[0, 0, 1.0], [3, 0.1, 1]]))
    assert distances == pytest.approx([distance, np.inf])
    assert normals[0] / np.linalg.norm(normals[0]) == pytest.approx(normal, abs=1e-9)


def points_of(picture):
    size = len(picture.depth)
    across = ((np.arange(size) + 0.5) / size * 2 - 1) * HALF_VIEW
    return (
        np.stack([*np.meshgrid(across, across), np.ones((size, size))], -1)
        * picture.depth[..., None]
    )


@pytest.mark.parametrize("seed", range(5))
def test_depth_masks_and_boxes_are_exact(seed):
    scene, camera = Scene("ball", seed), np.array([0.2, -0.1, 0.3])
    picture = scene.draw(48, camera)
    points = points_of(picture) + camera
    for thing, mask, (x0, y0, x1, y1) in zip(
        scene.things, picture.masks, picture.boxes, strict=True
    ):
        radii = np.linalg.norm(points[mask] - thing.centre, axis=1)
        assert mask.any() and radii == pytest.approx(0.68 * thing.radius)
        inside = mask[y0:y1, x0:x1]
        assert inside.sum() == mask.sum()
        assert all(edge.any() for edge in (inside[0], inside[-1], inside[:, 0], inside[:, -1]))
    behind = points[~picture.masks.any(axis=0)]
    assert (np.isclose(behind[:, 1], scene.floor) | np.isclose(behind[:, 2], scene.wall)).all()


@pytest.mark.parametrize("shape", SHAPES)
def test_another_camera_sees_the_same_surfaces(shape):
    scene, camera = Scene(shape, 1), np.array([0.3, 0.1, 0])
    first, second = scene.draw(128), scene.draw(128, camera)
    moved = points_of(first)[first.masks.any(axis=0)] - camera
    columns, rows = ((moved[:, :2] / moved[:, 2:] / HALF_VIEW + 1) * 64).astype(int).clip(0, 127).T
    assert np.mean(np.abs(second.depth[rows, columns] - moved[:, 2]) < 0.1) > 0.8
    assert not np.array_equal(first.masks, second.masks)


def test_colour_does_not_tell_the_classes_apart(cache):
    dataset = cached("scenes", cache, {"data.limit": 300}).cached_dataset()
    train, selection = dataset.train.load(), dataset.selection.load()
    bank, queries = (
        torch.tensor(each.pixels[RGB].mean(axis=(2, 3)) - 128) for each in (train, selection)
    )
    predicted = knn_predict(queries, bank, torch.tensor(train.labels), 20, 0.1)
    assert np.mean(predicted.numpy() == selection.labels) < 1 / len(SHAPES) + 0.08


def test_a_seed_always_draws_the_same():
    """If this changes, `VERSION` in ssl_lib/data/scenes/source.py must rise."""
    pictures = [Scene(shape, 0, 7).draw(16) for shape in SHAPES]
    totals = np.sum([(each.rgb.sum(), each.depth.sum()) for each in pictures], axis=0)
    assert totals == pytest.approx((1571.516, 11192.684))
