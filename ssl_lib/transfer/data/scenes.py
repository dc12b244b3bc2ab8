"""The built-in scenes with their exact boxes and masks. None of them is pretrained on."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from ssl_lib.data.scenes.scene import SHAPES, Picture, Scene
from ssl_lib.transfer.data.benchmark import Benchmark, Photo, Size, Thing

SIDE, TRAIN, TEST, STREAM = 96, 384, 96, 1


@dataclass(frozen=True)
class Drawn(Photo):
    number: int

    @property
    def label(self) -> int:
        return self.number % len(SHAPES)

    @cached_property
    def picture(self) -> Picture:
        return Scene([*SHAPES][self.label], 0, self.number, STREAM).draw(SIDE)

    def size(self) -> Size:
        return SIDE, SIDE

    def image(self) -> Image.Image:
        return Image.fromarray((self.picture.rgb * 255).round().astype(np.uint8))

    def things(self) -> list[Thing]:
        return [Thing.of_mask(self.label, mask) for mask in self.picture.masks if mask.any()]

    def regions(self) -> np.ndarray:
        return np.where(self.picture.masks.any(axis=0), self.label + 1, 0).astype(np.uint8)


def read_scenes(task: str) -> Benchmark:
    photos = [Drawn(Path("scenes", str(number)), number) for number in range(TRAIN + TEST)]
    classes = ["backdrop"] * (task == "semantic") + [*SHAPES]
    return Benchmark("scenes", "scenes", classes, photos[:TRAIN], photos[TRAIN:])
