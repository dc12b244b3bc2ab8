"""A source's images, listed, hashed and split. Catalogs of the same images share all of that."""

import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ssl_lib.caches.pixel_formats import find_pixel_format
from ssl_lib.caches.stages.images import ImageStage
from ssl_lib.config.pixel_format import PHOTOS
from ssl_lib.config.settings import Config
from ssl_lib.data.classes import of_classes
from ssl_lib.data.inspection import InspectedImages
from ssl_lib.data.items import Skipped
from ssl_lib.data.sources import hashes_of, list_source
from ssl_lib.data.splits import Splits, limited, make_splits
from ssl_lib.errors import InputError, some
from ssl_lib.io.storage import Folder


@contextmanager
def gc_paused() -> Iterator[None]:
    """While millions of lasting objects are made, the collector would keep going over them all."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # together these move them to the oldest generation unseen
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()


def downloads_folder(cache: Folder) -> Folder:
    return cache / "downloads"


def image_settings(config: Config) -> object:
    """Configs that agree on this have the same `SourceImages`."""
    data = config.data.model_copy(update={"crop_size": 0, "pixels": PHOTOS})
    return data, config.eval.protocol


class SourceImages:
    @gc_paused()
    def __init__(self, config: Config, cache: Folder) -> None:
        self._data, self._protocol = config.data, config.eval.protocol
        data, self.hashes = config.data, hashes_of(config.data, cache)
        with self.hashes.saving():
            listing = list_source(data, downloads_folder(cache), self.hashes)
            if data.classes is not None:
                listing.items = of_classes(listing.items, data.classes)
            inspected = InspectedImages(limited(listing.items, data.limit, data.seed), self.hashes)
            listing.items.clear()  # the inspected ones replace them
            self.pixels, notes = find_pixel_format(inspected, config)
        self.notes = listing.notes + notes
        self.tables, self.unused_tables = listing.tables, listing.unused_tables
        self.items = inspected.items if data.is_first_release else inspected.read_as(self.pixels)
        self.headers, self._unopened = inspected.headers, inspected.unopened
        self.stage = ImageStage.of(cache, data.image_size, self.pixels)
        self._errors: Mapping[str, str] | None = None  # those that `_skipped` follows from
        self._skipped: list[Skipped] = []
        self._splits: Splits | None = None

    def split(self) -> tuple[Splits, list[Skipped]]:
        """They are made again only if the image cache has found more, or fewer, unreadable."""
        if (errors := self.stage.errors()) != self._errors:
            skipped = self._skipped_for(errors)
            self._splits = self._splits if skipped == self._skipped else None
            self._errors, self._skipped = errors, skipped
        if self._splits is None:
            readable = [item for item in self.items if item.key not in errors]
            self._splits = make_splits(readable, self._protocol, self._data)
        return self._splits, self._skipped

    def _skipped_for(self, errors: Mapping[str, str]) -> list[Skipped]:
        unreadable = (item for item in self.items if item.key in errors)
        skipped = self._unopened + [Skipped(path=x.name, reason=errors[x.key]) for x in unreadable]
        allowed, total = self._data.max_skipped, len(self.items) + len(self._unopened)
        if len(skipped) > allowed * total:
            raise InputError(
                f"{len(skipped)} of {total} images cannot be read, and data.max_skipped allows "
                f"{allowed:.0%}: {describe_skipped(skipped)}."
            )
        return skipped


def describe_skipped(skipped: list[Skipped]) -> str:
    return some([f"{each['path']} ({each['reason']})" for each in skipped])
