"""Finds the files below a folder or a bucket's prefix, and reads them."""

import os
import unicodedata
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from ssl_lib.data.formats import dicom
from ssl_lib.data.items import Inspection, inspected
from ssl_lib.errors import InputError
from ssl_lib.io.addresses import Stamp, is_remote, read_file, stamp_of
from ssl_lib.io.hashes import Hashes
from ssl_lib.io.storage import Folder

# HEIC cannot be decoded. It is here so that such photos are reported, not passed over.
PHOTO_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"),
    *(".ppm", ".pgm", ".avif", ".jp2", ".heic", ".heif"),
}
IMAGE_SUFFIXES = PHOTO_SUFFIXES | {".dcm", ".dicom", ".ima"}
CLUTTER = (".", "__MACOSX", "__pycache__", "@eaDir")

Parts = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class ImageFile:
    path: str
    stamp: Stamp | None = field(default=None, kw_only=True)  # a bucket's listing has it already

    def read(self) -> bytes:
        return read_file(self.path)

    def key(self, hashes: Hashes) -> str:
        return hashes.of(self.path, listed=self.stamp)

    def inspect(self, hashes: Hashes) -> Inspection:
        stored = hashes.of(self.path, lambda _: inspected(self.read()), self.stamp, "image")
        return Inspection.of(stored)

    def is_dicom(self) -> bool:
        return os.path.isfile(self.path) and dicom.matches(read_file(self.path, dicom.PREAMBLE))

    def neighbourhood(self) -> str:
        return self.path


def suffix_of(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def may_be_dicom(name: str) -> bool:
    """Scanners write names such as IM0001 and 1.2.840.113619. DICOMDIR is only an index."""
    suffix = suffix_of(name)
    return (not suffix or suffix[1:].isdigit()) and os.path.basename(name).upper() != "DICOMDIR"


def is_clutter(parts: Parts) -> bool:
    return any(part.startswith(CLUTTER) for part in parts)


def files_below(root: str, repeated: list[str] | None) -> dict[Parts, ImageFile]:
    """`repeated` is as for `walk`."""
    if not is_remote(root):
        return {parts: ImageFile(os.path.join(root, *parts)) for parts in walk(root, repeated)}
    found = {tuple(name.split("/")): each for name, each in Folder(root).entries(True).items()}
    return {
        parts: ImageFile(os.path.join(root, *parts), stamp=stamp_of(found[parts]))
        for parts in sorted(found)
        if found[parts].is_file and not is_clutter(parts)
    }


def walk(root: str, repeated: list[str] | None) -> list[Parts]:
    """Every file below a folder that is not clutter, following links.

    Each folder is visited once, under its own name if it has one here, and the links that lead to
    it again are added to `repeated`. With None, every link is followed that makes no circle.
    """
    files: list[Parts] = []
    folders: deque[tuple[Parts, Parts]] = deque([((), ())])  # each with its parents' real paths
    seen: set[str] = set()
    while folders:
        parts, parents = folders.popleft()
        real = os.path.realpath(folder := os.path.join(root, *parts))
        if repeated is not None and real in seen:
            repeated.append(as_text("/".join(parts)))
        elif real not in parents:
            seen.add(real)
            for entry in entries_of(folder):
                if not (os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()):
                    files.append((*parts, entry.name))
                else:
                    add = folders.append if entry.is_symlink() else folders.appendleft
                    add(((*parts, entry.name), (*parents, real)))
    return sorted(files)


def entries_of(folder: str) -> Iterator[os.DirEntry[str]]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"{folder} cannot be read: {error.strerror}.") from None
    return (entry for entry in entries if not entry.name.startswith(CLUTTER))


def as_text(name: str) -> str:
    """A file's name as valid text, spelled alike whether macOS or Linux wrote its accents."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))
