"""Hashes a listing's images and reads their headers, from which their pixel format follows."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from ssl_lib.config.pixel_format import PixelFormat
from ssl_lib.config.settings import Data
from ssl_lib.data.files import ImageFile
from ssl_lib.data.formats.raster import ORDINARY, Header
from ssl_lib.data.items import Item, Skipped
from ssl_lib.data.survey import Surveyed, measure
from ssl_lib.errors import StorageError
from ssl_lib.io.addresses import is_remote
from ssl_lib.io.digests import digest
from ssl_lib.io.hashes import Hashes
from ssl_lib.io.storage import REQUESTS


class InspectedImages:
    """Each file is read once, and `hashes` remembers what was found."""

    def __init__(self, listed: list[Item], hashes: Hashes) -> None:
        self.hashes = hashes
        self.items: list[Item] = []
        self.unopened: list[Skipped] = []
        self.headers: dict[str, Header] = {}  # by name, of the images that have one
        inspect_remote_files(listed, hashes)
        for item in listed:
            try:
                key, header = item.origin.inspect(hashes)
            except StorageError:
                raise
            except OSError as error:
                self.unopened.append({"path": item.name, "reason": error.strerror or str(error)})
                continue
            self.items.append(replace(item, key=key))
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

        return [*map(marked, self.items)]


def surveyed(items: list[Item], headers: Mapping[str, Header]) -> list[Surveyed]:
    """Each content once, and in no order that the source has."""
    known = {item.key: item for item in items if item.name in headers}
    sample = (known[key] for key in sorted(known))
    return [Surveyed(item.name, headers[item.name], item.origin.read) for item in sample]


def inspect_remote_files(items: list[Item], hashes: Hashes) -> None:
    """In parallel, since each file in S3 is a request."""
    origins = (item.origin for item in items)
    files = [each for each in origins if isinstance(each, ImageFile) and is_remote(each.path)]
    with ThreadPoolExecutor(REQUESTS) as pool:
        for start in range(0, len(files), 1024):
            list(pool.map(lambda file: file.inspect(hashes), files[start : start + 1024]))
