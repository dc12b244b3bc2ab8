"""Image folders: `[SPLIT/][CLASS/]…/image`."""

import os
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ssl_lib.data.items import HELD_OUT, SPLIT_NAMES, Item, Listing, split_named_in
from ssl_lib.errors import InputError, some
from ssl_lib.io.addresses import Stamp, is_remote, opened, stamp_of
from ssl_lib.io.hashes import Hashes
from ssl_lib.io.storage import Folder

# HEIC cannot be decoded. It is here so that such photos are reported, not passed over.
IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"),
    *(".ppm", ".pgm", ".avif", ".jp2", ".heic", ".heif"),
}
CLUTTER = (".", "__MACOSX", "__pycache__", "@eaDir")
MOST_SPLITS = 4  # with more top folders than this, names such as `bullet_train` are classes

Parts = tuple[str, ...]
Files = dict[Parts, Stamp | None]  # a bucket's listing has the stamps, which saves a request each


@dataclass(frozen=True, slots=True)
class ImageFile:
    path: str
    stamp: Stamp | None = field(default=None, kw_only=True)

    def read(self) -> bytes:
        if not is_remote(self.path):
            return Path(self.path).read_bytes()
        with opened(self.path) as file:
            return file.read()

    def key(self, hashes: Hashes) -> str:
        return hashes.of(self.path, listed=self.stamp)

    def neighbourhood(self) -> str:
        return self.path


def files_below(root: str) -> Files:
    if not is_remote(root):
        return dict.fromkeys(walk(root))
    found = {tuple(name.split("/")): each for name, each in Folder(root).entries(True).items()}
    return {
        parts: stamp_of(found[parts])
        for parts in sorted(found)
        if found[parts].is_file and not any(part.startswith(CLUTTER) for part in parts)
    }


def walk(folder: str, parents: Parts = ()) -> Iterator[Parts]:
    """Every file below a folder that is not clutter. Links are followed, but not in circles."""
    real = os.path.realpath(folder)
    if real in parents:
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"{folder} cannot be read: {error.strerror}.") from None
    for entry in entries:
        if entry.name.startswith(CLUTTER):
            continue
        if entry.is_dir():
            yield from ((entry.name, *rest) for rest in walk(entry.path, (*parents, real)))
        else:
            yield (entry.name,)


def as_text(name: str) -> str:
    """A file's name as valid text, spelled alike whether macOS or Linux wrote its accents."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def image_item(root: str, parts: Parts, stamp: Stamp | None, split: str, label: str | None) -> Item:
    origin = ImageFile(os.path.join(root, *parts), stamp=stamp)
    return Item(as_text("/".join(parts)), split, label and as_text(label), origin)


def list_folder(root: str, images: Files) -> Listing:
    splits = split_folders(root, images)
    if not splits:
        check_no_splits_are_overlooked(root, images)
    listing, outside = Listing(), []
    for parts in images:
        if not splits:
            split, inside = "train", parts
        elif len(parts) > 1 and parts[0] in splits:
            split, inside = splits[parts[0]], parts[1:]
        else:
            outside.append(as_text("/".join(parts)))
            continue
        label = inside[0] if len(inside) > 1 else None
        if split == "unlabelled" or (label and SPLIT_NAMES.get(label.lower()) == "unlabelled"):
            label = None
        listing.items.append(image_item(root, parts, images[parts], split, label))
    if outside:
        listing.notes.append(f"Not used, as they are outside the split folders: {some(outside)}.")
    return listing


def split_folders(root: str, images: Files) -> dict[str, str]:
    """The top folders that are splits, and which split each is; none if they are classes."""
    top = sorted({parts[0] for parts in images if len(parts) > 1})
    named = {name: SPLIT_NAMES[name.lower()] for name in top if name.lower() in SPLIT_NAMES}
    splits = {name: split for name, split in named.items() if split != "unlabelled"}
    holds_classes = any(len(parts) > 2 and parts[0] in splits for parts in images)
    # `train` beside `bus` and `car`, with photos directly inside, is a class.
    if not splits or not (holds_classes or len(splits) > 1 or len(named) == len(top)):
        return {}

    for split in ("train", *HELD_OUT):
        twins = [f"{name}/" for name in splits if splits[name] == split]
        if len(twins) > 1:
            raise InputError(
                f"{root} has both {' and '.join(twins)}; keep one as the {split} split."
            )
    if "train" not in splits.values():
        raise InputError(f"{root} has {next(iter(splits))}/ but no train/ with images in it.")
    return named


def check_no_splits_are_overlooked(root: str, images: Files) -> None:
    """Refuses split folders that would be taken for classes, and so be trained on."""

    def are_splits(found: set[str | None]) -> bool:
        return "train" in found and not found.isdisjoint(HELD_OUT)

    top = sorted({parts[0] for parts in images if len(parts) > 1})
    if len(top) <= MOST_SPLITS and are_splits(set(map(split_named_in, top))):
        raise InputError(
            f"{root}: {some(top)} look like splits. If they are, rename them train, val or test; "
            "if they are classes, move them into a folder called train."
        )
    inside: dict[Parts, set[str | None]] = {}
    for folder in {parts[:-1] for parts in images}:
        for depth, name in enumerate(folder[1:], start=1):
            inside.setdefault(folder[:depth], set()).add(SPLIT_NAMES.get(name.lower()))
    if holders := sorted(os.path.join(root, *each) for each in inside if are_splits(inside[each])):
        raise InputError(
            f"There are split folders inside {some(holders)}. Give such a folder as --data, "
            "or arrange the images as SPLIT/CLASS/image."
        )
