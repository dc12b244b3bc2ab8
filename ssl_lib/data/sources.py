"""Lists whatever `data.source` and `data.unlabelled` name."""

import os
from dataclasses import replace
from pathlib import Path

from ssl_lib.config.settings import Data
from ssl_lib.data.folders import IMAGE_SUFFIXES, Parts, as_text, image_item, list_folder, walk
from ssl_lib.data.imagenette import imagenette_folder
from ssl_lib.data.items import Listing
from ssl_lib.data.parquet import has_images, list_parquet
from ssl_lib.data.scenes.source import list_scenes
from ssl_lib.errors import InputError
from ssl_lib.storage import local_path

BUILT_IN = ("scenes", "imagenette")


def list_source(data: Data, downloads: Path) -> Listing:
    if data.source == "scenes":
        listing = list_scenes(data.seed, data.image_size)
    elif data.source == "imagenette":
        listing = list_path(imagenette_folder(downloads), "data.source", data)
    else:
        listing = list_path(local_path(data.source, "data.source"), "data.source", data)

    if data.unlabelled:
        root = local_path(data.unlabelled, "data.unlabelled")
        listing.items += [
            replace(item, name=f"{as_text(root.name)}/{item.name}", split="unlabelled", label=None)
            for item in list_path(root, "data.unlabelled", data, labelled=False).items
        ]
    return listing


def list_path(root: Path, key: str, data: Data, labelled: bool = True) -> Listing:
    columns = data.image_column, data.label_column if labelled else None
    if os.path.isfile(root) and root.suffix.lower() == ".parquet":
        return list_parquet(root.parent, [root.name], *columns)
    if not os.path.isdir(root):
        problem = "is not a folder or a Parquet file" if os.path.exists(root) else "does not exist"
        raise InputError(f"{key}: {root} {problem}.")

    def suffix(parts: Parts) -> str:
        return os.path.splitext(parts[-1])[1].lower()

    files = list(walk(str(root)))
    images = [parts for parts in files if suffix(parts) in IMAGE_SUFFIXES]
    tables = ["/".join(parts) for parts in files if suffix(parts) == ".parquet"]
    # A data set's card may have a few pictures, and an image folder a table of metadata.
    if tables and (not images or any(has_images(root / table) for table in tables)):
        listing = list_parquet(root, tables, *columns)
        if images:
            listing.notes.append(f"Read the Parquet files of {root}, not its {len(images)} images.")
        return listing
    if not images:
        raise InputError(f"{key}: {root} holds no images and no Parquet files.")
    if not labelled:
        return Listing([image_item(root, parts, "unlabelled", None) for parts in images])
    if data.label_column:
        raise InputError(f"data.label_column is for Parquet, but {root} holds image files.")
    return list_folder(root, images)
