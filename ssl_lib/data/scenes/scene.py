"""Small seeded 3D scenes, drawn by ray casting, whose depth, masks and boxes are exact.

A scene is a floor, a wall and five to seven things of one class. Only shape tells the classes
apart: colours, light, size and pose are drawn alike for all of them. Each thing has its own
colour and the backdrop is grey, so that shape is also most of what two crops of a scene share.
Otherwise self-supervised methods learn a scene's colours instead.

The camera looks along +z with x to the right and y down. A pixel at (u, v) in [−1, 1]² looks
along (u · HALF_VIEW, v · HALF_VIEW, 1).
"""

import colorsys
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ssl_lib.data.scenes.solids import BOX, CYLINDER, PYRAMID, SPHERE, Solid, rotation

HALF_VIEW = 0.5  # the tangent of half the field of view

SHAPES: dict[str, list[Solid]] = {  # each fits in the unit ball, and they cover like areas
    "ball": [SPHERE.scaled(0.68)],
    "cross": [BOX.scaled((0.95, 0.16, 0.16)), BOX.scaled((0.16, 0.95, 0.16))],
    "cube": [BOX.scaled(0.5)],
    "grille": [CYLINDER.scaled((0.14, 0.7, 0.14)).moved((x, 0, 0)) for x in (-0.56, 0, 0.56)],
    "pyramid": [PYRAMID.scaled((0.65, 0.68, 0.65)).moved((0, -0.3, 0))],
    "ring": [
        SPHERE.scaled((0.36, 0.2, 0.2)).moved((0, 0.75, 0)).turned(rotation(roll=turn * np.pi / 5))
        for turn in range(10)
    ],
}


@dataclass(frozen=True)
class Thing:
    solids: list[Solid]
    centre: np.ndarray
    radius: float
    colour: np.ndarray


@dataclass(frozen=True)
class Picture:
    rgb: np.ndarray  # (H, W, 3) in [0, 1]
    depth: np.ndarray  # (H, W): distance along z from the camera
    masks: np.ndarray  # (things, H, W): the visible pixels of each

    @property
    def boxes(self) -> np.ndarray:
        """(things, 4): x₀, y₀, x₁, y₁ at the pixels' edges; zeros for a thing out of sight."""
        boxes = np.zeros((len(self.masks), 4), dtype=int)
        for box, mask in zip(boxes, self.masks, strict=True):
            if mask.any():
                rows, columns = mask.nonzero()
                box[:] = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
        return boxes


class Scene:
    def __init__(self, shape: str, *seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.floor, self.wall = rng.uniform(2.6, 3.4), rng.uniform(7.0, 10.0)
        self.backdrop = rng.normal(0.25, 0.015, 3) * [[1], [0.8]]  # wall, floor
        self.ripple = rng.normal(0, 1.5, 3)
        light = rng.uniform((-1, -1, -1), (1, 0, -0.6))
        self.light = light / np.linalg.norm(light)
        turn = rng.uniform(0, 2 * np.pi)
        count = rng.integers(4, 7)
        spots = [(0.0, 0.0)] + [
            (0.68 * np.cos(angle), 0.68 * np.sin(angle))
            for angle in turn + 2 * np.pi * np.arange(count) / count
        ]
        self.things = [
            self._place(SHAPES[shape], spot, rng) for spot in spots + rng.uniform(-0.2, 0.2, 2)
        ]

    def _place(
        self, shape: list[Solid], spot: tuple[float, float], rng: np.random.Generator
    ) -> Thing:
        """A thing that appears near `spot`, a point (u, v) of the picture."""
        distance = rng.uniform(3.0, 4.5)
        half_width = distance * HALF_VIEW
        radius = half_width * rng.uniform(0.32, 0.42)
        centre = np.array([*(half_width * rng.normal(spot, 0.05)), distance])
        pose = rotation(*rng.uniform(-1, 1, 3) * (0.6, 0.5, 0.4))
        solids = [solid.scaled(radius).turned(pose).moved(centre) for solid in shape]
        colour = np.array(colorsys.hsv_to_rgb(rng.uniform(), 0.45, 1))
        return Thing(solids, centre, radius, colour)

    def draw(self, size: int, camera: ArrayLike = (0, 0, 0)) -> Picture:
        """The scene from a camera moved by `camera`, with one ray through each pixel's centre."""
        eye = np.asarray(camera, dtype=float)
        across = ((np.arange(size) + 0.5) / size * 2 - 1) * HALF_VIEW
        u, v = np.meshgrid(across, across)
        rays = np.stack([u, v, np.ones_like(u)], axis=-1).reshape(-1, 3)

        to_floor = (self.floor - eye[1]) / rays[:, 1].clip(min=1e-9)
        depth = np.minimum(to_floor, self.wall - eye[2])
        pattern = 0.95 + 0.05 * np.sin((eye + depth[:, None] * rays) @ self.ripple)
        rgb = self.backdrop[(depth == to_floor).astype(int)] * pattern[:, None]

        owner = np.full(len(rays), -1)
        lengths = np.linalg.norm(rays, axis=1)
        for index, thing in enumerate(self.things):
            offset = thing.centre - eye
            (near,) = (offset @ offset - (rays @ offset / lengths) ** 2 < thing.radius**2).nonzero()
            for solid in thing.solids:
                distance, normal = solid.hit(eye, rays[near])
                front = distance < depth[near]
                facing = normal[front] @ self.light / np.linalg.norm(normal[front], axis=1)
                seen = near[front]
                rgb[seen] = thing.colour * (0.55 + 0.45 * facing.clip(min=0))[:, None]
                depth[seen], owner[seen] = distance[front], index

        masks = owner.reshape(size, size) == np.arange(len(self.things))[:, None, None]
        return Picture(rgb.reshape(size, size, 3), depth.reshape(size, size), masks)
