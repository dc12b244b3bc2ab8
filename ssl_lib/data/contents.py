"""Sorts a source's files into images, shards and the rest, looking inside archives."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from ssl_lib.data.archives import ARCHIVE_SUFFIXES, COMPRESSED_TARS, Member, members_of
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
from ssl_lib.data.webdataset import is_shard, is_shard_name
from ssl_lib.errors import some
from ssl_lib.io.hashes import Hashes

NOT_DATA = re.compile(
    r"(readme|licen[cs]e|copying|citation|dicomdir).*|.*\.(md|rst|db|ini|ya?ml|py|ipynb|sh|log)",
    re.IGNORECASE,
)
ARCHIVES_AT_ONCE = 8


@dataclass
class Contents:
    images: dict[Parts, Origin] = field(default_factory=dict)
    shards: dict[str, Mapping[Parts, Member]] = field(default_factory=dict)  # of a WebDataset
    others: dict[Parts, Origin] = field(default_factory=dict)


def sort_files(files: Mapping[Parts, ImageFile], is_first_release: bool) -> Contents:
    contents = Contents()
    for parts, file in files.items():
        is_image = suffix_of(parts[-1]) in (PHOTO_SUFFIXES if is_first_release else IMAGE_SUFFIXES)
        is_image |= not is_first_release and may_be_dicom(parts[-1]) and file.is_dicom()
        (contents.images if is_image else contents.others)[parts] = file
    return contents


def open_archives(
    contents: Contents, files: Mapping[Parts, ImageFile], hashes: Hashes, is_source: bool
) -> None:
    """An archive stands for a folder of its name, or for the source if it is the only one.

    Beside loose images only shards are read, since any other archive is probably their download.
    """
    archives = [parts for parts in files if suffix_of(parts[-1]) in ARCHIVE_SUFFIXES]
    if contents.images:
        archives = [parts for parts in archives if is_shard_name(parts[-1])]
    with ThreadPoolExecutor(ARCHIVES_AT_ONCE) as pool:
        listed = list(pool.map(lambda parts: members_of(files[parts], hashes), archives))
    has_loose_images = bool(contents.images)
    for parts, members in zip(archives, listed, strict=True):
        if not any(member.is_image for member in members.values()):
            continue
        if is_shard(parts[-1], members):
            contents.shards["/".join(parts)] = members
        elif has_loose_images:
            continue
        else:
            folder = (*parts[:-1], os.path.splitext(parts[-1])[0])
            is_whole = is_source or (len(archives) == 1 and len(parts) == 1)
            for place, member in sorted(placed(members, folder, is_whole), key=lambda x: x[0]):
                (contents.images if member.is_image else contents.others)[place] = member
        del contents.others[parts]


def placed(
    members: Mapping[Parts, Member], folder: Parts, is_whole: bool
) -> Iterator[tuple[Parts, Member]]:
    """Without the one folder that an archive usually wraps its images in."""
    tops = {parts[0] if len(parts) > 1 else "" for parts, x in members.items() if x.is_image}
    wrapper = tops.pop() if len(tops) == 1 else ""
    if wrapper.lower() in SPLIT_NAMES:
        folder, wrapper = folder[:-1], ""
    elif is_whole and folder[-1].lower() not in SPLIT_NAMES:
        folder = ()
    for parts, member in members.items():
        yield (*folder, *(parts[1:] if parts[0] == wrapper else parts)), member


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
