"""A picture that is about to be corrupted, with the geometry that its corruptions share."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ssl_lib.geometry.layered import layered
from ssl_lib.geometry.planes import Planes
from ssl_lib.geometry.render import render

NEAREST = 0.2  # as a share of the farthest distance, which relative depth leaves open
PLANES = 16
FRAMES = 8
FIRST_FRAME = (
    0.14  # how far from the photo's camera the video's starts: 18 px of the nearest things
)
STEPS_A_SEVERITY = 2  # of an exposure's path, each way


class Original:
    def __init__(self, rgb: np.ndarray, disparity: np.ndarray | None, seed: int) -> None:
        """`rgb` is (S, S, 3) uint8. `disparity` is (S, S) in [0, 1], and larger is nearer."""
        self.rgb, self._disparity, self.seed = rgb, disparity, seed
        self._paths: dict[tuple[float, ...], Tensor] = {}

    @cached_property
    def colour(self) -> Tensor:
        """(3, S, S) in [0, 1]."""
        return torch.tensor(self.rgb).permute(2, 0, 1) / 255

    @cached_property
    def distance(self) -> Tensor:
        """(1, S, S), from NEAREST to 1."""
        return NEAREST / (NEAREST + (1 - NEAREST) * self.disparity)

    @cached_property
    def disparity(self) -> Tensor:
        return torch.tensor(self._disparity, dtype=torch.float32)[None]

    @cached_property
    def sideways(self) -> tuple[float, float, float]:
        """The direction in which this picture's camera moves."""
        angle = np.random.default_rng(self.seed).uniform(0, 2 * np.pi)
        return np.cos(angle), np.sin(angle), 0

    def exposure(self, step: tuple[float, ...], severity: int) -> Tensor:
        """The views along a straight path through the photo's own camera."""
        most, wanted = 5 * STEPS_A_SEVERITY, severity * STEPS_A_SEVERITY
        if step not in self._paths:
            self._paths[step] = self._views(np.outer(np.arange(-most, most + 1), step))
        return self._paths[step][most - wanted : most + wanted + 1]

    @cached_property
    def video(self) -> np.ndarray:
        """(frames, S, S, 3) uint8, from a camera that moves sideways and ends at the photo's."""
        frames = self._views(np.outer(np.linspace(FIRST_FRAME, 0, FRAMES), self.sideways))
        return (frames * 255).round().clamp(0, 255).byte().permute(0, 2, 3, 1).contiguous().numpy()

    @cached_property
    def _planes(self) -> Planes:
        planes = layered(torch.cat([self.colour, self.disparity])[None], PLANES)
        return Planes(planes.layers[:, :, :4].contiguous(), planes.disparity)

    def _views(self, translations: np.ndarray) -> Tensor:
        return render(self._planes, torch.tensor(translations, dtype=torch.float32)[None])[0]
