"""Sorts a source's files into images, shards and the rest, looking inside archives."""

import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

from ssl_lib.data.archives import ARCHIVE_SUFFIXES, COMPRESSED_TARS, Archives, Member, members_of
from ssl_lib.data.files import (
    IMAGE_SUFFIXES,
    PHOTO_SUFFIXES,
    ImageFile,
    Parts,
    as_text,
    may_be_dicom,
    suffix_of,
)
from ssl_lib.data.items import SPLIT_NAMES, Origin
from ssl_lib.data.tables import TABLE_SUFFIXES, WORKBOOK_SUFFIXES
from ssl_lib.data.webdataset import is_shard_name, shards_among
from ssl_lib.errors import InputError, some
from ssl_lib.io.hashes import Hashes
from ssl_lib.io.progress import Progress, concurrently

NOT_DATA = re.compile(
    r"(readme|licen[cs]e|copying|citation|dicomdir).*|.*\.(md|rst|db|ini|ya?ml|py|ipynb|sh|log)",
    re.IGNORECASE,
)
ARCHIVES_AT_ONCE = 8
ILLUSTRATIONS = 3  # so few loose images beside archives belong to the data set's description


@dataclass
class Contents:
    images: dict[Parts, Origin] = field(default_factory=dict)
    shards: dict[str, Mapping[Parts, Member]] = field(default_factory=dict)  # of a WebDataset
    others: dict[Parts, Origin] = field(default_factory=dict)
    wrappers: set[str] = field(default_factory=set)  # folders left out of the members' names
    notes: list[str] = field(default_factory=list)


def sort_files(files: Mapping[Parts, ImageFile], is_first_release: bool) -> Contents:
    contents, suffixes = Contents(), PHOTO_SUFFIXES if is_first_release else IMAGE_SUFFIXES
    is_image = {parts: suffix_of(parts[-1]) in suffixes for parts in files}
    others = () if is_first_release else (parts for parts, found in is_image.items() if not found)
    unknown = [parts for parts in others if may_be_dicom(parts[-1])]
    are_dicom = concurrently(lambda x: files[x].is_dicom(), unknown, "Checking", "files for DICOM")
    is_image.update(zip(unknown, are_dicom, strict=True))
    for (parts, file), found in zip(files.items(), is_image.values(), strict=True):
        (contents.images if found else contents.others)[parts] = file
    return contents


def open_archives(contents: Contents, files: Mapping[Parts, ImageFile], hashes: Hashes) -> None:
    """Beside loose images only shards are read, since another archive is likely their download."""
    has_loose_images = len(contents.images) > ILLUSTRATIONS
    names = [parts for parts in contents.others if suffix_of(parts[-1]) in ARCHIVE_SUFFIXES]
    names = [parts for parts in names if is_shard_name(parts[-1]) or not has_loose_images]
    with Progress("Hashing", "files in archives") as progress:
        read = partial(members_of, hashes=hashes, progress=progress)
        listed = progress.map(read, [files[name] for name in names], ARCHIVES_AT_ONCE, amount=0)
    pairs = zip(names, listed, strict=True)
    archives = {name: x for name, x in pairs if any(member.is_image for member in x.values())}
    for name in shards_among(archives):
        contents.shards["/".join(name)] = archives.pop(name)
        del contents.others[name]
    if archives and not has_loose_images:
        if loose := [as_text("/".join(parts)) for parts in contents.images]:
            contents.notes.append(f"Read the archives, and not {some(loose)} beside them.")
        contents.images.clear()
        unpack(archives, contents)


def unpack(archives: Archives, contents: Contents) -> None:
    """Each archive stands for a folder, and if all stand for one, that is the source itself."""
    wrappers = {name: wrapper_of(members) for name, members in archives.items()}
    folders = {name: folder_for(name, wrapper) for name, wrapper in wrappers.items()}
    only, *more = set(folders.values())
    if not more and len(only) == 1 and only[0].lower() not in SPLIT_NAMES:
        folders = dict.fromkeys(folders, ())
    contents.wrappers = {as_text(wrapper) for wrapper in wrappers.values() if wrapper}
    for name, members in archives.items():
        del contents.others[name]
        for parts in sorted(members):
            place = (*folders[name], *(parts[1:] if parts[0] == wrappers[name] else parts))
            if isinstance(other := contents.images.get(place), Member):
                raise InputError(
                    f"{other.archive} and {members[parts].archive} both hold "
                    f"{as_text('/'.join(place))}. Move one of them away, or unpack them apart."
                )
            (contents.images if members[parts].is_image else contents.others)[place] = members[
                parts
            ]


def wrapper_of(members: Mapping[Parts, Member]) -> str:
    """The one folder that an archive usually wraps its images in, or "" if it has none."""
    tops = {parts[0] if len(parts) > 1 else "" for parts, x in members.items() if x.is_image}
    return tops.pop() if len(tops) == 1 else ""


def folder_for(archive: Parts, wrapper: str) -> Parts:
    """It has the archive's name, unless that is a split or a numbered part of its wrapper."""
    stem = os.path.splitext(archive[-1])[0]
    is_part = wrapper and re.fullmatch(rf"{re.escape(wrapper)}[-_ .]+(part.?)?\d.*", stem, re.I)
    return *archive[:-1], wrapper if is_part or wrapper.lower() in SPLIT_NAMES else stem


def is_table(parts: Parts) -> bool:
    return suffix_of(parts[-1]) in (*TABLE_SUFFIXES, *WORKBOOK_SUFFIXES)


def describe_ignored(files: list[Parts]) -> str:
    """Counts by extension of those that could be data."""
    names = [as_text(parts[-1]) for parts in files if not NOT_DATA.fullmatch(parts[-1])]
    counts = Counter(suffix_of(name) or "without an extension" for name in names)
    return some([f"{number:,} {suffix}" for suffix, number in counts.most_common()], 8)


def advice_on_compression(names: list[str]) -> str:
    if not (packed := [name for name in names if name.lower().endswith(COMPRESSED_TARS)]):
        return ""
    return f" A compressed tar cannot be read in place, so decompress {some(packed, 3)} first."
