"""Quarter turns and rotation by any angle, for images that have no "up"."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from ssl_lib.augment.transforms.base import Transform, ViewSpec, per_image
from ssl_lib.config.declare import probability, setting
from ssl_lib.device.upload import Array


class QuarterTurns(Transform):
    class Settings(Transform.Settings):
        rotate90_prob: float = probability(
            0.0, "Probability of one, two or three quarter turns; 0.75 makes all four ways alike"
        )

    effect = "geometry"

    @staticmethod
    def draw(rng: np.random.Generator, s: Settings, view: ViewSpec) -> Array | None:
        chosen = view.choose(rng, s.rotate90_prob)
        return None if chosen is None else rng.integers(1, 4, view.count) * chosen

    @staticmethod
    def apply(images: Tensor, turns: Tensor) -> Tensor:
        images = images.rot90(1, (2, 3)).where(per_image(turns % 2 == 1), images)
        return images.flip(2, 3).where(per_image(turns >= 2), images)


class Rotation(Transform):
    """The corners are filled by mirroring, since blank ones would give the angle away."""

    class Settings(Transform.Settings):
        rotation: float = setting(
            0.0, "Each view is rotated by up to this many degrees, either way", ge=0, le=180
        )

    effect = "geometry"

    @staticmethod
    def draw(rng: np.random.Generator, s: Settings, view: ViewSpec) -> Array | None:
        return np.radians(rng.uniform(-1, 1, view.count) * s.rotation) if s.rotation else None

    @staticmethod
    def apply(images: Tensor, angles: Tensor) -> Tensor:
        """Anticlockwise."""
        side = images.shape[-1]
        x = (2 * torch.arange(side, device=images.device) + 1) / side - 1
        y, cos, sin = x[:, None], angles.cos().view(-1, 1, 1), angles.sin().view(-1, 1, 1)
        grid = torch.stack([cos * x - sin * y, sin * x + cos * y], dim=3).to(images.dtype)
        return grid_sample(images, grid, padding_mode="reflection", align_corners=False)
