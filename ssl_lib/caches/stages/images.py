"""Decodes each image, and squashes it to a square of `data.image_size`."""

from typing import Self

from ssl_lib.caches.shards import Row
from ssl_lib.caches.stages.base import PNG, CpuStage, read_verified
from ssl_lib.data.decode import decode, square, to_png
from ssl_lib.data.inputs.rgb import RGB
from ssl_lib.data.items import Item
from ssl_lib.io.storage import Folder


class ImageStage(CpuStage):
    name = "images"
    columns = PNG
    is_thread_safe = True

    @classmethod
    def of(cls, cache: Folder, size: int) -> Self:
        return cls(cls.shards_in(cache, {"size": size}))

    @property
    def item_bytes(self) -> float:
        return RGB.bytes_per_pixel * self.shards.settings["size"] ** 2

    def row(self, item: Item) -> Row:
        return image_row(item, self.shards.settings["size"])


def image_row(item: Item, size: int) -> Row:
    image = decode(read_verified(item))
    return {"png": to_png(square(image, size)), "height": image.height, "width": image.width}
