"""An image as a source lists it, before anything has been decoded."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, TypedDict

from ssl_lib.config.pixel_format import PixelFormat
from ssl_lib.data.decode import Unreadable
from ssl_lib.data.formats.raster import ORDINARY, Header
from ssl_lib.data.formats.reading import read_header
from ssl_lib.errors import InputError, some
from ssl_lib.io.digests import digest, digest_bytes
from ssl_lib.io.hashes import Hashes
from ssl_lib.io.progress import Progress

SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
    "unlabelled": "unlabelled",
    "unlabeled": "unlabelled",
}
HELD_OUT = ("val", "test")


def split_named_in(name: str) -> str | None:
    """The split that the last such word of a name spells, as in `data/train-0001.parquet`."""
    words = reversed(re.findall(r"[a-z]+", name.lower()))
    return next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), None)


def splits_of_files(root: str, files: list[str]) -> dict[str, str | None]:
    """The split that each file's name says. A lone file is all the data there is."""
    splits = {file: split_named_in(file) if len(files) > 1 else None for file in files}
    if any(splits.values()) and not all(splits.values()):
        unnamed = [file for file in files if not splits[file]]
        raise InputError(f"{root}: the names of {some(unnamed)} do not say which split they are.")
    return splits


class Inspection(NamedTuple):
    key: str  # a name for the content, which changes when the content does
    header: Header | None = ORDINARY  # None if not even that can be read

    @classmethod
    def of(cls, stored: Any) -> "Inspection":
        if isinstance(stored, str):
            return cls(stored)
        return cls(stored[0], Header(*stored[1:]) if stored[1:] else None)


def inspected(content: bytes) -> Any:
    """An `Inspection` as it is remembered, which for most images is only the key."""
    key = digest_bytes(content)
    try:
        header = read_header(content)
    except Unreadable:
        return [key]
    return key if header == ORDINARY else [key, *header]


class Origin(Protocol):
    """Where an image's encoded bytes are."""

    def read(self) -> bytes: ...

    def inspect(self, hashes: Hashes) -> Inspection: ...

    def neighbourhood(self) -> str:
        """A name that is the same for images that are cheap to read together."""


@dataclass(frozen=True, slots=True)
class Item:
    name: str  # its path within the source
    split: str  # the source's own: train, val, test or unlabelled
    label: str | None
    origin: Origin
    key: str = ""  # of its rows in the caches, once it has been inspected
    group: str | None = None
    # If it is no ordinary image, or bands are chosen: how it is read, which its key then covers,
    # and the key of its bytes alone.
    pixels: PixelFormat | None = field(default=None, compare=False)
    content_key: str = ""

    @property
    def content(self) -> str:
        return self.content_key or self.key

    def with_key(self, key: str) -> "Item":
        """Of an item that has only been listed. It is much faster than `replace`."""
        return Item(self.name, self.split, self.label, self.origin, key, self.group)

    def read_as(self, pixels: PixelFormat) -> "Item":
        key = digest(self.key, pixels.bands, pixels.low, pixels.high)
        return replace(self, key=key, pixels=pixels, content_key=self.key)


class Skipped(TypedDict):
    path: str
    reason: str


@dataclass
class Listing:
    items: list[Item] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what the user should know of how it was read
    has_splits: bool = False  # whether the source names any; if not, every image's is `train`
    tables: list[str] = field(default_factory=list)  # those that gave labels, groups or splits
    unused_tables: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # images outside the split folders


def in_reading_order(items: list[Item]) -> list[Item]:
    """Shuffled, so that classes mix across shards, but with neighbours kept together."""
    with Progress("Shuffling", f"{len(items):,} images"):
        return sorted(items, key=lambda item: digest(item.origin.neighbourhood()))
