"""Hashes a listing's images and reads their headers, from which their pixel format follows."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from PIL import Image

from ssl_lib.config.pixel_format import PixelFormat
from ssl_lib.config.settings import Data
from ssl_lib.data.files import ImageFile, inspect_files
from ssl_lib.data.formats.raster import ORDINARY, Header
from ssl_lib.data.items import Inspection, Item, Origin, Skipped
from ssl_lib.data.parquet import ParquetRow, inspect_parquet
from ssl_lib.data.survey import Surveyed, measure
from ssl_lib.io.digests import digest
from ssl_lib.io.hashes import Hashes
from ssl_lib.io.progress import tracked


class InspectedImages:
    """Each file is read once, and `hashes` remembers what was found."""

    def __init__(self, listed: list[Item], hashes: Hashes) -> None:
        self.hashes = hashes
        self.items: list[Item] = []
        self.unopened: list[Skipped] = []
        self.headers: dict[str, Header] = {}  # by name, of the images that have one
        origins = [item.origin for item in listed]
        for item, found in zip(listed, inspections(origins, hashes), strict=True):
            if isinstance(found, OSError):
                self.unopened.append({"path": item.name, "reason": found.strerror or str(found)})
                continue
            key, header = found
            self.items.append(item.with_key(key))
            if header:
                self.headers[item.name] = header

    @property
    def are_photos(self) -> bool:
        return all(header == ORDINARY for header in self.headers.values())

    def measured(
        self, pixels: PixelFormat, items: list[Item], data: Data
    ) -> tuple[PixelFormat, list[str]]:
        """The format with a scale from a sample of these, and notes on it."""
        known = {item.key for item in items if item.name in self.headers}

        def compute() -> list[object]:
            found, notes = measure(pixels, surveyed(items, self.headers), data)
            return [found.as_json(), notes]

        name = f"pixels:{digest(pixels.as_json(), data.range)}"
        found, notes = self.hashes.remember(name, digest(sorted(known)), compute)
        return PixelFormat.from_json(found), notes

    def read_as(self, pixels: PixelFormat) -> list[Item]:
        """An ordinary image keeps its key, and so its rows in every cache."""

        def marked(item: Item) -> Item:
            if not (header := self.headers.get(item.name)):
                return replace(item, pixels=pixels)  # so that it fails for the true reason
            return item if header.is_ordinary and not pixels.bands else item.read_as(pixels)

        return [*map(marked, tracked(self.items, "Checking", "images' pixel formats"))]


def surveyed(items: list[Item], headers: Mapping[str, Header]) -> list[Surveyed]:
    """Each content once, and in no order that the source has."""
    known = {item.key: item for item in items if item.name in headers}
    sample = (known[key] for key in sorted(known))
    return [Surveyed(item.name, headers[item.name], item.origin.read) for item in sample]


def inspections(origins: list[Origin], hashes: Hashes) -> Iterator[Inspection | OSError]:
    """Whatever is not remembered is read first, concurrently."""
    Image.init()  # a thread that meets another in loading Pillow's formats can fail to find its own
    inspect_parquet((x for x in origins if isinstance(x, ParquetRow)), hashes)
    of_files = inspect_files([x for x in origins if isinstance(x, ImageFile)], hashes)
    for origin in tracked(origins, "Checking", "images"):
        yield next(of_files) if isinstance(origin, ImageFile) else origin.inspect(hashes)
