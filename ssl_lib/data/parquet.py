"""Parquet data sets as Hugging Face stores them: `data/train-00000-of-00002.parquet`, …"""

import json
import math
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ssl_lib.data.items import Item, Listing, split_named_in
from ssl_lib.errors import InputError, StorageError, some
from ssl_lib.io.addresses import Stamp, opened, stamp
from ssl_lib.io.digests import digest_bytes
from ssl_lib.io.hashes import Hashes

LABEL_COLUMNS = ("label", "labels")
# A row group can only be read whole. It is shuffled into shards as this many runs of rows: more
# would mix the classes better, but each run costs a read.
RUNS_A_GROUP = 4


@dataclass(frozen=True, slots=True)
class ParquetRow:
    path: str
    column: str
    group: int
    row: int  # within the row group
    run: int
    stamp: Stamp  # of the file, when it was listed

    def read(self) -> bytes:
        return read_group(self.path, self.column, self.group, self.stamp)[self.row].as_py() or b""

    def key(self, hashes: Hashes) -> str:
        keys = hashes.of(self.path, partial(hash_rows, column=self.column), self.stamp)
        return keys[self.group][self.row]

    def neighbourhood(self) -> str:
        return f"{self.path}:{self.group}:{self.run}"


@contextmanager
def parquet_file(path: str, fault: str = "cannot be read as Parquet") -> Iterator[pq.ParquetFile]:
    try:
        with opened(path) as file:
            yield pq.ParquetFile(file)
    except StorageError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} {fault}: {error}") from None


@lru_cache(maxsize=1)
def read_group(path: str, column: str, group: int, stamp: Stamp) -> pa.ChunkedArray:
    """`stamp` keeps a rewritten file from hitting the cache."""
    with parquet_file(path) as parquet:
        return images_in(parquet, column, group)


def images_in(parquet: pq.ParquetFile, column: str, group: int) -> pa.ChunkedArray:
    table = parquet.read_row_group(group, [column]).flatten()
    return table[column if column in table.column_names else f"{column}.bytes"]


def hash_rows(path: str, column: str) -> list[list[str]]:
    with parquet_file(path, "is damaged") as parquet:
        images = (images_in(parquet, column, group) for group in range(parquet.num_row_groups))
        return [[digest_bytes(image.as_py() or b"") for image in group] for group in images]


def list_parquet(
    root: str, files: list[str], image_column: str | None, label_column: str | None
) -> Listing:
    """The rows of `files`, whose paths are relative to `root`."""
    splits = {file: split_named_in(file) for file in files}
    if any(splits.values()) and not all(splits.values()):
        unnamed = [file for file in files if not splits[file]]
        raise InputError(f"{root}: the names of {some(unnamed)} do not say which split they are.")
    folders = defaultdict(set)
    for file, split in splits.items():
        folders[split].add(os.path.dirname(file) or ".")
    if len(folders["train"]) > 1:
        raise InputError(
            f"{root} holds several data sets ({some(sorted(folders['train']))}); name one of them."
        )

    listing = Listing()
    for file in files:
        # A lone file is all the data there is, whatever it is called.
        split = (splits[file] if len(files) > 1 else None) or "train"
        with parquet_file(path := os.path.join(root, file)) as parquet:
            listing.items += list_rows(parquet, path, file, split, image_column, label_column)
    return listing


def list_rows(
    parquet: pq.ParquetFile,
    path: str,
    file: str,
    split: str,
    image_column: str | None,
    label_column: str | None,
) -> list[Item]:
    schema, listed = parquet.schema_arrow, stamp(path)
    class_names = declared_classes(schema)
    images = [field.name for field in schema if holds_images(field.type)]
    labels = [name for name in schema.names if name.lower() in LABEL_COLUMNS] or list(class_names)
    image_column = choose_column(path, "data.image_column", image_column, images, images)
    label_column = choose_column(path, "data.label_column", label_column, labels, schema.names)
    if image_column is None:
        raise InputError(f"{path} has no column of encoded images, only {some(schema.names)}.")
    if label_column and pa.types.is_nested(schema.field(label_column).type):
        raise InputError(f"{path}: column {label_column} must hold one class for each image.")

    items: list[Item] = []
    name_column = f"{image_column}.path"
    for group in range(parquet.num_row_groups):
        count = parquet.metadata.row_group(group).num_rows
        wanted = [name_column, label_column] if label_column else [name_column]
        columns = parquet.read_row_group(group, wanted).flatten().to_pydict()
        for row in range(count):
            own_name = columns[name_column][row] if name_column in columns else None
            name = f"{split}/{own_name}" if own_name else f"{file}/{len(items)}"
            label = None
            if label_column and split != "unlabelled":
                label = class_of(columns[label_column][row], class_names.get(label_column), path)
            origin = ParquetRow(path, image_column, group, row, row * RUNS_A_GROUP // count, listed)
            items.append(Item(name, split, label, origin))
    return items


def has_images(path: str) -> bool:
    with parquet_file(path) as parquet:
        return any(holds_images(field.type) for field in parquet.schema_arrow)


def holds_images(type: pa.DataType) -> bool:
    if pa.types.is_struct(type) and type.get_field_index("bytes") >= 0:
        type = type.field("bytes").type
    return pa.types.is_binary(type) or pa.types.is_large_binary(type)


def declared_classes(schema: pa.Schema) -> dict[str, list[str]]:
    """The class names of each ClassLabel column, from Hugging Face's metadata."""
    metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = metadata.get("info", {}).get("features", {})
    return {name: feature["names"] for name, feature in features.items() if "names" in feature}


def choose_column(
    path: str, key: str, given: str | None, likely: list[str], possible: list[str]
) -> str | None:
    if given is not None and given not in possible:
        raise InputError(f"{key}: {given!r} is not allowed. {path} offers {some(possible)}.")
    if given is None and len(likely) > 1:
        raise InputError(f"{path} has columns {some(likely)}; choose one with --set {key}=NAME.")
    return given or next(iter(likely), None)


def class_of(label: Any, names: list[str] | None, path: str) -> str | None:
    if isinstance(label, float):  # pandas makes floats of whole numbers that have gaps
        if not (math.isnan(label) or label.is_integer()):
            raise InputError(f"{path}: the label {label} is not a class.")
        label = None if math.isnan(label) else int(label)
    if label in (None, -1, "-1", ""):
        return None
    if names is None or not isinstance(label, int):
        return str(label)
    if not 0 <= label < len(names):
        raise InputError(f"{path}: the label {label} is not one of its {len(names)} classes.")
    return names[label]
