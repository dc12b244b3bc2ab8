"""How close `layered` views of the built-in scenes come to the true view from the same camera.

    python benchmarks/view_accuracy.py

The rival is the flat shift of the photo that best matches the true view, to a quarter of a pixel.
"""

import argparse
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import affine_grid, avg_pool2d, grid_sample

from ssl_lib.data.scenes.scene import HALF_VIEW, SHAPES, Scene
from ssl_lib.geometry.cameras import FOCAL
from ssl_lib.geometry.layered import layered
from ssl_lib.geometry.render import render


def picture(scene: Scene, size: int, camera: np.ndarray) -> Tensor:
    """RGB and disparity (1, 4, size, size), with four rays a pixel."""
    drawn = scene.draw(2 * size, camera)
    rgbd = torch.tensor(np.dstack([drawn.rgb, 1 / drawn.depth]), dtype=torch.float32)
    return avg_pool2d(rgbd.permute(2, 0, 1)[None], 2)


def psnr(views: Tensor, truth: Tensor) -> Tensor:
    return -10 * (views - truth).square().mean(dim=(1, 2, 3)).log10()


def best_flat_shift(photo: Tensor, truth: Tensor) -> float:
    """Searches a third of the picture each way, and then ever more finely around the best."""
    size, best = photo.shape[-1], torch.zeros(2)
    for step, steps in (size / 32, 11), (size / 128, 4), (0.25, 4):
        shifts = best + step * torch.tensor([*product(range(-steps, steps + 1), repeat=2)])
        moves = torch.cat([torch.eye(2).expand(len(shifts), 2, 2), shifts[..., None] * 2 / size], 2)
        photos = photo.expand(len(shifts), -1, -1, -1)
        grid = affine_grid(moves, list(photos.shape), align_corners=False)
        scores = psnr(grid_sample(photos, grid, "bilinear", "border", False), truth)
        best = shifts[scores.argmax()]
    return float(scores.max())


def compare(seed: int, reach: tuple[float, ...], size: int, planes: int) -> tuple[float, float]:
    """The PSNR of the rendered view, and of the best flat shift, for one scene and camera."""
    scene = Scene(list(SHAPES)[seed % len(SHAPES)], seed)
    t = np.random.default_rng(seed).uniform(-1, 1, 3) * reach
    source = picture(scene, size, np.zeros(3))
    # The renderer's unit is the distance of the nearest thing, and its lens is a wider one.
    nearest, lens = 1 / float(source[:, 3].max()), FOCAL * 2 * HALF_VIEW
    source[:, 3] *= nearest
    truth = picture(scene, size, -t * nearest * (lens, lens, 1))[:, :3]
    view = render(layered(source, planes), torch.tensor(t).float().view(1, 1, 3))[0, :, :3]
    return float(psnr(view, truth)), best_flat_shift(source[:, :3], truth)


def main(scenes: int, size: int, planes: int) -> None:
    for reach in (0.1, 0.1, 0), (0.4, 0.4, 0), (0.8, 0.8, 0), (0.2, 0.2, 0.2):
        ours, flat = np.transpose([compare(seed, reach, size, planes) for seed in range(scenes)])
        print(
            f"x, y, z = {reach}: rendered {ours.mean():.1f} dB, best flat shift {flat.mean():.1f} "
            f"dB; closer in {(ours > flat).sum()} of {scenes}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=30)
    parser.add_argument("--size", type=int, default=160)
    parser.add_argument("--planes", type=int, default=16)
    main(**vars(parser.parse_args()))
