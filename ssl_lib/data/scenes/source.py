"""`scenes`, the built-in data set: generated pictures whose depth is known exactly."""

from dataclasses import astuple, dataclass

import numpy as np
from PIL import Image

from ssl_lib.data.decode import to_png
from ssl_lib.data.items import Inspection, Item, Listing
from ssl_lib.data.scenes.scene import SHAPES, Scene
from ssl_lib.io.digests import digest
from ssl_lib.io.hashes import Hashes

VERSION = 2  # raise it with any change to what a seed draws, so that old caches are not read
COUNTS = {"train": 6000, "val": 600, "test": 600}


@dataclass(frozen=True, slots=True)
class GeneratedScene:
    shape: str
    seed: int
    number: int
    size: int

    @property
    def scene(self) -> Scene:
        return Scene(self.shape, self.seed, self.number)

    def read(self) -> bytes:
        rgb = self.scene.draw(2 * self.size).rgb  # four rays a pixel, for smooth edges
        return to_png(Image.fromarray((rgb * 255).round().astype(np.uint8)).reduce(2))

    def inspect(self, hashes: Hashes) -> Inspection:
        return Inspection(digest("scenes", VERSION, *astuple(self)))

    def neighbourhood(self) -> str:
        return str(self.number)


def list_scenes(seed: int, size: int) -> Listing:
    shapes, listing = list(SHAPES), Listing(has_splits=True)
    splits = (split for split, count in COUNTS.items() for _ in range(count))
    for number, split in enumerate(splits):
        shape = shapes[number % len(shapes)]
        origin = GeneratedScene(shape, seed, number, size)
        listing.items.append(Item(f"{split}/{shape}/{number:05}.png", split, shape, origin))
    return listing
