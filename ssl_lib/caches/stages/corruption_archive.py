"""Caches images from the official ImageNet-C and ImageNet-3DCC archives."""

from dataclasses import dataclass

from ssl_lib.caches.shards import Row
from ssl_lib.caches.stages.base import read_verified
from ssl_lib.caches.stages.corruptions import CorruptedImageStage, copy_row
from ssl_lib.data.decode import Unreadable, decode
from ssl_lib.data.items import Item
from ssl_lib.errors import InputError


@dataclass(frozen=True)
class ArchiveStage(CorruptedImageStage):
    """Keeps the official files' own bytes."""

    def build(self, items: list[Item]) -> None:
        self.shards.publish([self._row(item) for item in items])

    def _row(self, item: Item) -> Row:
        content = read_verified(item)
        try:
            return copy_row(item, content, *decode(content).size)
        except Unreadable as error:
            raise InputError(f"The archive's {item.name} cannot be used: {error}.") from None
