"""Lists whatever `data.source` and `data.unlabelled` name."""

import os
from dataclasses import replace
from itertools import compress

from pyarrow.fs import FileType

from ssl_lib.config.settings import NO_LABELS, Data
from ssl_lib.data.archives import ARCHIVE_SUFFIXES
from ssl_lib.data.contents import (
    Contents,
    advice_on_compression,
    describe_ignored,
    is_table,
    open_archives,
    sort_files,
)
from ssl_lib.data.files import ImageFile, Tree, as_text, files_below, suffix_of
from ssl_lib.data.folders import list_folder, list_unlabelled
from ssl_lib.data.imagenette import imagenette_folder
from ssl_lib.data.items import Listing
from ssl_lib.data.labels import apply_tables, find_tables
from ssl_lib.data.parquet import has_images, list_parquet
from ssl_lib.data.scenes.source import list_scenes
from ssl_lib.data.webdataset import list_shards
from ssl_lib.errors import InputError, some
from ssl_lib.io.addresses import full_address, info
from ssl_lib.io.hashes import Hashes
from ssl_lib.io.progress import concurrently
from ssl_lib.io.storage import Folder

BUILT_IN = ("scenes", "imagenette")
COLUMNS = ("path_column", "label_column", "group_column", "split_column")


def hashes_of(data: Data, cache: Folder) -> Hashes:
    source = full_address(data.source, "data.source")
    return Hashes(cache / "hashes", source, data.unlabelled, data.image_column)


def list_source(data: Data, downloads: Folder, hashes: Hashes) -> Listing:
    if data.source == "scenes":
        listing = list_scenes(data.seed, data.image_size)
        annotate(listing, "scenes", Contents(), data)
    else:
        path = imagenette_folder(downloads).path if data.source == "imagenette" else data.source
        listing = list_path(path, "data.source", data, hashes)
    if outside := listing.left_out:
        listing.notes.append(f"Not used, as they are outside the split folders: {some(outside)}.")

    if data.unlabelled:
        root = Folder.for_reading(data.unlabelled, "data.unlabelled")
        more = list_path(root.path, "data.unlabelled", data, hashes, labelled=False)
        if data.group_column:
            add_groups(more, root.path, data, hashes)
        listing.notes += [f"data.unlabelled: {note}" for note in more.notes]
        listing.items += [
            replace(item, name=f"{as_text(root.name)}/{item.name}", split="unlabelled", label=None)
            for item in more.items
        ]
    return listing


def add_groups(unlabelled: Listing, path: str, data: Data, hashes: Hashes) -> None:
    """From these images' own table or column, or from the table in `data.labels`."""
    groups, problems = dict[str, str](), []
    for labels in [NO_LABELS] + [data.labels] * data.names_a_table:
        changes = {"labels": labels, "split_column": None}
        changes |= {"label_column": None} if labels == NO_LABELS else {}
        own = data.model_copy(update=changes)
        try:
            items = list_path(path, "data.unlabelled", own, hashes).items
        except InputError as error:  # images from elsewhere need have no groups
            problems.append(str(error))
        else:
            groups = {item.name: item.group for item in items if item.group} | groups
    unlabelled.items = [replace(item, group=groups.get(item.name)) for item in unlabelled.items]
    if lacking := [item.name for item in unlabelled.items if not item.group]:
        unlabelled.notes.append(
            f"{len(lacking):,} images have no {data.group_column} ({some(lacking, 3)}), so they "
            "are trained on even if they belong with held-out images."
            + (f" {problems[-1]}" if not groups and problems else "")
        )


def list_path(path: str, key: str, data: Data, hashes: Hashes, labelled: bool = True) -> Listing:
    """Unless they are `labelled`, it lists every image, and reads no label, group or split."""
    source = Folder.for_reading(path, key).path
    root, (files, repeated) = files_of(source, key, data)
    contents = sort_files(files, data.is_first_release)
    # A data set's card may have a few pictures, and an image folder a table of metadata.
    names = ["/".join(parts) for parts in contents.others if suffix_of(parts[-1]) == ".parquet"]
    paths = [os.path.join(root, name) for name in names]
    parquets = [*compress(names, concurrently(has_images, paths, "Opening", "Parquet files"))]
    if not (parquets or data.is_first_release):
        open_archives(contents, files, hashes)

    # A table that is named takes the settings of the columns for itself.
    has_columns = labelled and not data.names_a_table
    own = data if has_columns else data.model_copy(update=dict.fromkeys(COLUMNS))
    has_labels = has_columns and data.labels != NO_LABELS
    if parquets:
        listing = list_parquet(root, parquets, own, has_labels)
        contents.others = {k: v for k, v in contents.others.items() if "/".join(k) not in parquets}
    elif contents.shards:
        listing = list_shards(root, contents.shards, own, has_labels)
    elif not contents.images:
        raise InputError(describe_lack(key, source, contents))
    elif labelled:
        listing = list_folder(source, contents.images, has_splits=not data.split_column)
    else:
        listing = list_unlabelled(contents.images)

    listing.notes += contents.notes
    if (parquets or contents.shards) and contents.images:
        kind = "Parquet files" if parquets else "shards"
        listing.notes.append(f"Read the {kind} of {root}, not its {len(contents.images)} images.")
    if labelled:
        annotate(listing, source, contents, data, has_columns=bool(parquets or contents.shards))
    if ignored := describe_ignored([parts for parts in contents.others if not is_table(parts)]):
        listing.notes.append(f"Files that are not read as images: {ignored}.")
    if repeated:
        listing.notes.append(f"Links to folders that are read already: {some(repeated)}.")
    return listing


def files_of(source: str, key: str, data: Data) -> tuple[str, Tree]:
    """The folder that the source's files are in, and those files."""
    kind, (folder, name) = info(source).type, os.path.split(source)
    if kind == FileType.Directory:
        return source, files_below(source, each_folder_once=not data.is_first_release)
    if kind == FileType.File and suffix_of(name) in (".parquet", *ARCHIVE_SUFFIXES):
        return folder, Tree({(name,): ImageFile(source)})
    if kind == FileType.NotFound:
        raise InputError(f"{key}: {source} does not exist.")
    raise InputError(
        f"{key}: {source} is not a folder or a Parquet file, a zip or a tar."
        + advice_on_compression([name])
    )


def describe_lack(key: str, source: str, contents: Contents) -> str:
    others = describe_ignored(list(contents.others))
    return (
        f"{key}: {source} holds no images and no Parquet files with a column of encoded images."
        + f" Its files are {others}." * bool(others)
        + advice_on_compression([parts[-1] for parts in contents.others])
    )


def annotate(
    listing: Listing, source: str, contents: Contents, data: Data, has_columns: bool = False
) -> None:
    """Applies the tables, takes them out of `contents`, and names any that are not used."""
    found = find_tables(source, contents.others, data)
    tables = [table for table in found if table.is_named or not has_columns]
    if not (tables or has_columns) and (given := [key for key in COLUMNS if getattr(data, key)]):
        raise InputError(
            f"data.{given[0]} is for Parquet or a table of labels, but {source} holds image files. "
            "Name their table in data.labels."
        )
    apply_tables(listing, tables, {os.path.basename(source), *contents.wrappers})
    if data.labels == NO_LABELS:
        listing.items = [replace(item, label=None) for item in listing.items]

    read = {table.name for table in tables}
    contents.others = {k: v for k, v in contents.others.items() if as_text("/".join(k)) not in read}
    listing.unused_tables += [as_text("/".join(x)) for x in contents.others if is_table(x)]
