"""Convex solids, and where rays enter them, in closed form."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

AXES = np.eye(3)


@dataclass(frozen=True)
class Solid:
    """The points p with faces · q ≤ 1 and rounding · q² ≤ 1, where q = frame (p − centre)."""

    faces: np.ndarray  # (F, 3)
    rounding: np.ndarray  # (3,): 1 on the axes along which it is round
    frame: np.ndarray  # (3, 3)
    centre: np.ndarray  # (3,)

    def scaled(self, size: ArrayLike) -> "Solid":
        return replace(self, frame=self.frame / np.asarray(size), centre=self.centre * size)

    def turned(self, rotation: np.ndarray) -> "Solid":
        return replace(self, frame=self.frame @ rotation.T, centre=rotation @ self.centre)

    def moved(self, offset: ArrayLike) -> "Solid":
        return replace(self, centre=self.centre + np.asarray(offset))

    def hit(self, eye: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The t at which each ray `eye + t · ray` enters (inf if never), and the normal there."""
        start, heading = self.frame @ (eye - self.centre), rays @ self.frame.T
        enter, leave = np.zeros(len(rays)), np.full(len(rays), np.inf)
        normal = np.zeros_like(rays)
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.rounding.any():
                a, b = heading**2 @ self.rounding, heading @ (start * self.rounding)
                root = np.sqrt(b**2 - a * (start**2 @ self.rounding - 1))  # NaN where it misses
                enter, leave = (-b - root) / a, (-b + root) / a
                normal = (start + enter[:, None] * heading) * self.rounding
            for face in self.faces:
                slope = heading @ face
                crossing = (1 - start @ face) / slope
                later = (slope < 0) & (crossing > enter)
                enter[later], normal[later] = crossing[later], face
                leave = np.where(slope >= 0, np.minimum(leave, crossing), leave)
        return np.where((enter > 0) & (enter < leave), enter, np.inf), normal @ self.frame


def unit_solid(faces: ArrayLike, rounding: ArrayLike = (0, 0, 0)) -> Solid:
    return Solid(np.reshape(faces, (-1, 3)), np.asarray(rounding), AXES, np.zeros(3))


SPHERE = unit_solid([], rounding=(1, 1, 1))
BOX = unit_solid([AXES, -AXES])
CYLINDER = unit_solid([(0, 1, 0), (0, -1, 0)], rounding=(1, 0, 1))
PYRAMID = unit_solid([(0, 1, 0), (2, -1, 0), (-2, -1, 0), (0, -1, 2), (0, -1, -2)])  # y is down


def rotation(yaw: float = 0, pitch: float = 0, roll: float = 0) -> np.ndarray:
    """About y, then x, then z, in radians."""
    (cy, cp, cr), (sy, sp, sr) = np.cos([yaw, pitch, roll]), np.sin([yaw, pitch, roll])
    about_y = np.array([[cy, 0, sy], [0, 1, 0], [-sy, 0, cy]])
    about_x = np.array([[1, 0, 0], [0, cp, -sp], [0, sp, cp]])
    about_z = np.array([[cr, -sr, 0], [sr, cr, 0], [0, 0, 1]])
    return about_z @ about_x @ about_y
