"""The members of zip and tar files, which are read where they lie."""

import io
import tarfile
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

from ssl_lib.data.files import IMAGE_SUFFIXES, ImageFile, Parts, is_clutter, may_be_dicom, suffix_of
from ssl_lib.data.formats import dicom
from ssl_lib.data.items import Inspection, inspected
from ssl_lib.errors import InputError, StorageError
from ssl_lib.io.addresses import Stamp, opened, stamp
from ssl_lib.io.hashes import Hashes
from ssl_lib.io.progress import Progress

ARCHIVE_SUFFIXES = (".zip", ".tar")
COMPRESSED_TARS = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst")
MAX_MEMBER_BYTES = 2**31
MAX_CLASS_BYTES = 1024  # a WebDataset's .cls files are kept in the index, to save a read each
NEIGHBOURS = 64  # members that go into a shard of the cache together
DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError, NotImplementedError)

Entry = tuple[str, int, int, Callable[[], bytes]]  # a name, its offset and size, and its reader
Archives = dict[Parts, dict[Parts, "Member"]]  # the members of each
ZIP_LOCK = threading.Lock()


@dataclass(frozen=True, slots=True)
class Member:
    archive: str
    stamp: Stamp  # of the archive, when it was listed
    number: int
    name: str
    offset: int
    size: int
    known: Any = field(compare=False)  # an image's inspection, or the text of a .cls file

    @property
    def is_image(self) -> bool:
        return self.known is not None and suffix_of(self.name) != ".cls"

    def read(self) -> bytes:
        if suffix_of(self.archive) == ".zip":
            with reading(self.archive), ZIP_LOCK:
                file, _ = open_zip(self.archive, self.stamp)
                return file.read(file.infolist()[self.offset])
        with opened(self.archive) as tar:
            return tar.read_at(self.size, self.offset)

    def inspect(self, hashes: Hashes) -> Inspection:
        return Inspection.of(self.known)

    def neighbourhood(self) -> str:
        return f"{self.archive}:{self.number // NEIGHBOURS}"


def members_of(archive: ImageFile, hashes: Hashes, progress: Progress) -> dict[Parts, Member]:
    """In the archive's order. It is read once, and remembered until it changes."""
    with reading(archive.path):
        listed = archive.stamp or stamp(archive.path)
        index = hashes.of(archive.path, partial(index_of, progress=progress), listed, "members")
    members: dict[Parts, Member] = {}
    for number, (name, *place) in enumerate(index):
        if (parts := parts_of(name)) in members:
            raise InputError(f"{archive.path} holds {name} twice.")
        members[parts] = Member(archive.path, listed, number, name, *place)
    return members


def parts_of(name: str) -> Parts:
    return tuple(part for part in name.replace("\\", "/").split("/") if part not in ("", ".", ".."))


def index_of(path: str, progress: Progress) -> list[tuple[str, int, int, Any]]:
    index = []
    with opened(path) as file:
        entries = in_zip(file) if suffix_of(path) == ".zip" else in_tar(file)
        for name, offset, size, read in entries:
            if parts_of(name) and not is_clutter(parts_of(name)):
                index.append((name, offset, size, describe(name, size, read)))
                progress.advance()
    return index


def describe(name: str, size: int, read: Callable[[], bytes]) -> Any:
    if suffix_of(name) == ".cls" and size <= MAX_CLASS_BYTES:
        return read().decode(errors="backslashreplace").strip()
    is_image = suffix_of(name) in IMAGE_SUFFIXES
    if is_image and size > MAX_MEMBER_BYTES:
        raise OSError(f"{name} has more than the limit of {MAX_MEMBER_BYTES:,} bytes")
    if is_image or (may_be_dicom(name) and size <= MAX_MEMBER_BYTES):
        content = read()
        return inspected(content) if is_image or dicom.matches(content) else None
    return None


def in_zip(file: Any) -> Iterator[Entry]:
    """A member's offset is its place in the zip's own list."""
    with zipfile.ZipFile(file) as archive:
        for place, member in enumerate(archive.infolist()):
            if member.flag_bits & 1:
                raise OSError("it has a password")
            if not member.is_dir():
                name = zip_name(member)
                yield name, place, member.file_size, lambda each=member: archive.read(each)  # type: ignore[misc]


def zip_name(member: zipfile.ZipInfo) -> str:
    """macOS and Linux write names in UTF-8 without saying so."""
    if member.flag_bits & 0x800:
        return member.filename
    return member.filename.encode("cp437").decode(errors="backslashreplace")


def in_tar(file: Any) -> Iterator[Entry]:
    """From start to end, so that a bucket is asked for large parts."""
    earlier: dict[str, tarfile.TarInfo] = {}
    with tarfile.open(fileobj=io.BufferedReader(file, 2**23), mode="r:") as archive:
        for member in archive:
            # tar stores a second hard link to a file as only a name.
            stored = earlier.get(member.linkname, member) if member.islnk() else member
            if stored.isreg() and not stored.issparse():
                earlier[member.name] = stored
                content: Any = archive.extractfile(stored)
                yield member.name, stored.offset_data, stored.size, content.read
            elif suffix_of(member.name) in IMAGE_SUFFIXES and not member.isdir():
                yield member.name, 0, 0, bytes  # so that it is reported, as an empty file is
        if archive.offset + tarfile.BLOCKSIZE > file.size():
            raise EOFError("it has been cut short")


@lru_cache(maxsize=4)
def open_zip(path: str, when: Stamp) -> tuple[zipfile.ZipFile, ExitStack]:
    """Kept open, with what keeps its file open, since its list of members may be long."""
    stack = ExitStack()
    return zipfile.ZipFile(stack.enter_context(opened(path))), stack


@contextmanager
def reading(path: str) -> Iterator[None]:
    try:
        yield
    except StorageError:
        raise
    except DAMAGE as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path} cannot be read as a {suffix_of(path)[1:]}: {cause}.") from None
