"""An image as a source lists it, before anything has been decoded."""

import re
from dataclasses import dataclass, field
from typing import Protocol

from ssl_lib.io.digests import digest
from ssl_lib.io.hashes import Hashes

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


class Origin(Protocol):
    """Where an image's encoded bytes are."""

    def read(self) -> bytes: ...

    def key(self, hashes: Hashes) -> str:
        """A name for the content, which changes when the content does."""

    def neighbourhood(self) -> str:
        """A name that is the same for images that are cheap to read together."""


@dataclass(frozen=True, slots=True)
class Item:
    name: str  # its path within the source
    split: str  # the source's own: train, val, test or unlabelled
    label: str | None
    origin: Origin
    key: str = ""  # the origin's, once it has been hashed


@dataclass
class Listing:
    items: list[Item] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what the user should know of how it was read


def in_reading_order(items: list[Item]) -> list[Item]:
    """Shuffled, so that classes mix across shards, but with neighbours kept together."""
    return sorted(items, key=lambda item: digest(item.origin.neighbourhood()))
