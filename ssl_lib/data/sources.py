"""Lists whatever `data.source` and `data.unlabelled` name."""

import os
from dataclasses import replace

from pyarrow.fs import FileType

from ssl_lib.config.settings import Data
from ssl_lib.data.folders import (
    IMAGE_SUFFIXES,
    Parts,
    as_text,
    files_below,
    image_item,
    list_folder,
)
from ssl_lib.data.imagenette import imagenette_folder
from ssl_lib.data.items import Listing
from ssl_lib.data.parquet import has_images, list_parquet
from ssl_lib.data.scenes.source import list_scenes
from ssl_lib.errors import InputError
from ssl_lib.io.addresses import info
from ssl_lib.io.storage import Folder

BUILT_IN = ("scenes", "imagenette")


def list_source(data: Data, downloads: Folder) -> Listing:
    if data.source == "scenes":
        listing = list_scenes(data.seed, data.image_size)
    elif data.source == "imagenette":
        listing = list_path(imagenette_folder(downloads).path, "data.source", data)
    else:
        listing = list_path(data.source, "data.source", data)

    if data.unlabelled:
        root = Folder.for_reading(data.unlabelled, "data.unlabelled")
        listing.items += [
            replace(item, name=f"{as_text(root.name)}/{item.name}", split="unlabelled", label=None)
            for item in list_path(root.path, "data.unlabelled", data, labelled=False).items
        ]
    return listing


def list_path(path: str, key: str, data: Data, labelled: bool = True) -> Listing:
    root = Folder.for_reading(path, key).path
    columns, kind = (data.image_column, data.label_column if labelled else None), info(root).type
    if kind == FileType.File and root.lower().endswith(".parquet"):
        return list_parquet(os.path.dirname(root), [os.path.basename(root)], *columns)
    if kind != FileType.Directory:
        problem = (
            "does not exist" if kind == FileType.NotFound else "is not a folder or a Parquet file"
        )
        raise InputError(f"{key}: {root} {problem}.")

    def suffix(parts: Parts) -> str:
        return os.path.splitext(parts[-1])[1].lower()

    files = files_below(root)
    images = {parts: files[parts] for parts in files if suffix(parts) in IMAGE_SUFFIXES}
    tables = ["/".join(parts) for parts in files if suffix(parts) == ".parquet"]
    # A data set's card may have a few pictures, and an image folder a table of metadata.
    if tables and (not images or any(has_images(os.path.join(root, table)) for table in tables)):
        listing = list_parquet(root, tables, *columns)
        if images:
            listing.notes.append(f"Read the Parquet files of {root}, not its {len(images)} images.")
        return listing
    if not images:
        raise InputError(f"{key}: {root} holds no images and no Parquet files.")
    if not labelled:
        return Listing([image_item(root, *each, "unlabelled", None) for each in images.items()])
    if data.label_column:
        raise InputError(f"data.label_column is for Parquet, but {root} holds image files.")
    return list_folder(root, images)
