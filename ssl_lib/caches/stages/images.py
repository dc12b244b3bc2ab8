"""Decodes each image, and squashes it to a square of `data.image_size`."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image

from ssl_lib.caches.shards import Row
from ssl_lib.caches.stages.base import PNG, CpuStage, read_image, read_verified
from ssl_lib.config.pixel_format import PHOTOS, PixelFormat
from ssl_lib.data.decode import square, to_png
from ssl_lib.data.items import Item
from ssl_lib.data.pixels import read_square
from ssl_lib.io.storage import Folder


@dataclass(frozen=True)
class ImageStage(CpuStage):
    """Anything but 8-bit RGB is kept as a grey PNG, with its bands one below another."""

    name = "images"
    columns = PNG
    is_thread_safe = True

    pixels: PixelFormat = PHOTOS

    @classmethod
    def of(cls, cache: Folder, size: int, pixels: PixelFormat = PHOTOS) -> Self:
        layout = {} if pixels.is_8_bit_rgb else {"bands": pixels.count, "bits": pixels.bits}
        return cls(cls.shards_in(cache, {"size": size, **layout}), pixels)

    @property
    def item_bytes(self) -> float:
        return self.pixels.cached_bands * self.pixels.bits / 8 * self.shards.settings["size"] ** 2

    def square(self, item: Item) -> tuple[np.ndarray, int, int]:
        """(bands, S, S), with the original's width and height."""
        size = self.shards.settings["size"]
        if not self.pixels.is_8_bit_rgb:
            return read_square(read_verified(item), self.pixels, size)
        image = read_image(item)
        return np.asarray(square(image, size)).transpose(2, 0, 1), *image.size

    def row(self, item: Item) -> Row:
        if self.pixels.is_8_bit_rgb:
            return image_row(item, self.shards.settings["size"])
        bands, width, height = self.square(item)
        return {
            "png": to_png(Image.fromarray(np.vstack([*bands]))),
            "height": height,
            "width": width,
        }


def image_row(item: Item, size: int) -> Row:
    image = read_image(item)
    return {"png": to_png(square(image, size)), "height": image.height, "width": image.width}
