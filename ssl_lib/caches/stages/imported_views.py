"""Caches 3D views that were made elsewhere."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ssl_lib.caches.shards import Row
from ssl_lib.caches.stages.images import image_row
from ssl_lib.caches.stages.view_base import ViewItem, ViewStage
from ssl_lib.config.settings import NO_RANGE
from ssl_lib.data.decode import Unreadable
from ssl_lib.errors import InputError


@dataclass(frozen=True)
class ImportedViewStage(ViewStage):
    def build(self, items: list[Any]) -> None:
        self.sets[NO_RANGE].shards.publish(
            [row for view_item in items for row in self._rows(view_item)]
        )

    def _rows(self, view_item: ViewItem) -> Iterator[Row]:
        keys = self.sets[NO_RANGE].keys(view_item.key)
        for number in view_item.due[NO_RANGE]:
            view = view_item.sources[number]
            try:
                picture = image_row(view, self.shards.settings["size"])
            except Unreadable as error:
                raise InputError(f"views.folder: {view.name} cannot be used: {error}.") from None
            yield {"key": keys[number], "path": view_item.name, **picture}
