"""Finds the files below a folder or a bucket's prefix, and reads them."""

import heapq
import os
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from pyarrow.fs import FileInfo

from ssl_lib.data.formats import dicom
from ssl_lib.data.items import SPLIT_NAMES, Inspection, inspected
from ssl_lib.errors import InputError
from ssl_lib.io.addresses import Stamp, is_remote, read_file, stamp_of
from ssl_lib.io.hashes import Hashes
from ssl_lib.io.progress import Progress
from ssl_lib.io.storage import REQUESTS, Folder

# HEIC cannot be decoded. It is here so that such photos are reported, not passed over.
PHOTO_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"),
    *(".ppm", ".pgm", ".avif", ".jp2", ".heic", ".heif"),
}
IMAGE_SUFFIXES = PHOTO_SUFFIXES | {".dcm", ".dicom", ".ima"}
CLUTTER = (".", "__MACOSX", "__pycache__", "@eaDir")
MOST_PREFIXES = 2000  # with more folders than this, a request for each is slower than paging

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
        return Inspection.of(hashes.of(self.path, inspect_file, self.stamp, "image"))

    def is_dicom(self) -> bool:
        is_file = is_remote(self.path) or os.path.isfile(self.path)
        return is_file and dicom.matches(read_file(self.path, dicom.PREAMBLE))

    def neighbourhood(self) -> str:
        return self.path


def inspect_file(path: str) -> Any:
    return inspected(read_file(path))


def inspect_files(files: Sequence[ImageFile], hashes: Hashes) -> Iterator[Inspection | OSError]:
    """Concurrently. A file that cannot be opened has its error in its place."""
    found = hashes.of_all(files, inspect_file, "image")
    return (each if isinstance(each, OSError) else Inspection.of(each) for each in found)


def suffix_of(name: str) -> str:
    """What `os.path.splitext` gives, in lower case and several times as fast."""
    stem, dot, suffix = name[name.rfind("/") + 1 :].rpartition(".")
    return (dot + suffix).lower() if stem.lstrip(".") else ""


def may_be_dicom(name: str) -> bool:
    """Scanners write names such as IM0001 and 1.2.840.113619. DICOMDIR is only an index."""
    suffix = suffix_of(name)
    return (not suffix or suffix[1:].isdigit()) and os.path.basename(name).upper() != "DICOMDIR"


def is_clutter(parts: Parts) -> bool:
    return any(part.startswith(CLUTTER) for part in parts)


class Tree(NamedTuple):
    files: dict[Parts, ImageFile]
    repeated: tuple[str, ...] = ()  # links to folders whose files are listed under another name


def files_below(root: str, each_folder_once: bool = True) -> Tree:
    """Every file that is not clutter."""
    if not is_remote(root):
        return walk(root, each_folder_once)
    with Progress("Listing", "files") as progress:
        found = objects_below(root, progress)
        kept = (parts for parts in sorted(found) if not is_clutter(parts))
        return Tree({x: ImageFile("/".join((root, *x)), stamp=stamp_of(found[x])) for x in kept})


def objects_below(root: str, progress: Progress) -> dict[Parts, FileInfo]:
    """A bucket lists a prefix one page after another, so several are listed concurrently."""
    found: dict[Parts, FileInfo] = {}

    def subfolders(parts: Parts, recursive: bool = False) -> list[Parts]:
        entries = Folder("/".join((root, *parts))).entries(recursive)
        inside = {(*parts, *name.split("/")): each for name, each in entries.items()}
        files = {name: each for name, each in inside.items() if each.is_file}
        progress.advance(sum(name not in found for name in files))
        found.update(files)
        return [name for name in inside if name not in files and not is_clutter(name)]

    folders: list[Parts] = [()]
    while 0 < len(folders) < REQUESTS:
        below = [*chain.from_iterable(progress.map(subfolders, folders, amount=0))]
        if len(below) > MOST_PREFIXES or not all(parts[-1] for parts in below):
            break
        folders = below
    progress.map(partial(subfolders, recursive=True), folders, amount=0)
    return found


def walk(root: str, each_folder_once: bool = True) -> Tree:
    """It follows every link that makes no circle.

    A folder with several names is listed under one in a split's folder if there is one, since
    splits are often made of links, and then under the name with the fewest links.
    """
    with Progress("Listing", "files") as progress:
        files, repeated = walked(root, each_folder_once, progress)
        return Tree({parts: ImageFile(files[parts]) for parts in sorted(files)}, repeated)


def walked(
    root: str, each_folder_once: bool, progress: Progress
) -> tuple[dict[Parts, str], tuple[str, ...]]:
    """Each file's path, and the folders that are repeated."""
    files, repeated, seen = dict[Parts, str](), list[str](), set[str]()
    # Whether it is outside the splits, the links on its way, its name, and its parents' real paths.
    folders: list[tuple[bool, int, Parts, Parts]] = [(False, 0, (), ())]
    while folders:
        _, links, parts, parents = heapq.heappop(folders)
        real = os.path.realpath(folder := os.path.join(root, *parts))
        if each_folder_once and real in seen:
            repeated.append(as_text("/".join(parts)))
        elif real not in parents:
            seen.add(real)
            for entry in entries_of(folder):
                name, is_link = (*parts, entry.name), entry.is_symlink()
                if os.path.isdir(entry) if is_link else entry.is_dir():
                    is_outside = name[0].lower() not in SPLIT_NAMES
                    heapq.heappush(folders, (is_outside, links + is_link, name, (*parents, real)))
                else:
                    files[name] = entry.path
            progress.done = len(files)
    return files, tuple(sorted(repeated))


def entries_of(folder: str) -> Iterator[os.DirEntry[str]]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"{folder} cannot be read: {error.strerror}.") from None
    return (entry for entry in entries if not entry.name.startswith(CLUTTER))


def as_text(name: str) -> str:
    """A file's name as valid text, spelled alike whether macOS or Linux wrote its accents."""
    if name.isascii():
        return name
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))
