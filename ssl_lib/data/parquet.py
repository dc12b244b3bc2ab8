"""Parquet data sets as Hugging Face stores them: `data/train-00000-of-00002.parquet`, …"""

import json
import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ssl_lib.config.settings import Data
from ssl_lib.data.columns import LABEL_COLUMNS, MULTI_LABEL, choose_column, split_of, text_of
from ssl_lib.data.files import ImageFile
from ssl_lib.data.items import Inspection, Item, Listing, Origin, inspected, splits_of_files
from ssl_lib.errors import InputError, StorageError, error_context, some
from ssl_lib.io.addresses import Stamp, opened, stamp
from ssl_lib.io.hashes import Hashes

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

    def inspect(self, hashes: Hashes) -> Inspection:
        rows = hashes.of(self.path, partial(inspect_rows, column=self.column), self.stamp, "rows")
        return Inspection.of(rows[self.group][self.row])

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


def inspect_rows(path: str, column: str) -> list[list[Any]]:
    with parquet_file(path, "is damaged") as parquet:
        images = (images_in(parquet, column, group) for group in range(parquet.num_row_groups))
        return [[inspected(image.as_py() or b"") for image in group] for group in images]


def list_parquet(root: str, files: list[str], data: Data, labelled: bool) -> Listing:
    """The rows of `files`, whose paths are relative to `root`."""
    splits = dict.fromkeys(files) if data.split_column else splits_of_files(root, files)
    folders = defaultdict(set)
    for file, split in splits.items():
        folders[split].add(os.path.dirname(file) or ".")
    if len(folders["train"]) > 1:
        raise InputError(
            f"{root} holds several data sets ({some(sorted(folders['train']))}); name one of them."
        )

    listing = Listing(has_splits=any(splits.values()) or bool(data.split_column))
    for file in files:
        with parquet_file(path := os.path.join(root, file)) as parquet:
            columns = Columns.of(parquet.schema_arrow, path, data, labelled)
            listing.items += list_rows(parquet, root, file, splits[file] or "train", columns, data)
    if not data.is_first_release:
        listing.items = with_distinct_names(listing.items)
    return listing


@dataclass(frozen=True)
class Columns:
    image: str
    label: str | None
    class_names: list[str] | None  # if the labels are a ClassLabel's numbers

    @classmethod
    def of(cls, schema: pa.Schema, path: str, data: Data, labelled: bool) -> "Columns":
        class_names, names = declared_classes(schema), schema.names
        images = [field.name for field in schema if holds_images(field.type)]
        image = choose_column(path, "data.image_column", data.image_column, images, images)
        for key in "group_column", "split_column":
            choose_column(path, f"data.{key}", getattr(data, key), [], names)
        if not labelled:
            return cls(str(image), None, None)
        declared = [x for x in class_names if x not in (data.group_column, data.split_column)]
        labels = [name for name in names if name.lower() in LABEL_COLUMNS] or declared
        label = choose_column(path, "data.label_column", data.label_column, labels, names)
        if label and pa.types.is_nested(schema.field(label).type):
            raise InputError(f"{path}: in column {label}, {MULTI_LABEL}")
        return cls(str(image), label, class_names.get(label or ""))


def list_rows(
    parquet: pq.ParquetFile, root: str, file: str, split: str, columns: Columns, data: Data
) -> list[Item]:
    path, items = os.path.join(root, file), list[Item]()
    listed, split_names = stamp(path), declared_classes(parquet.schema_arrow)
    wanted = f"{columns.image}.path", columns.label, data.group_column, data.split_column
    for number in range(parquet.num_row_groups):
        count = parquet.metadata.row_group(number).num_rows
        table = parquet.read_row_group(number, [*filter(None, dict.fromkeys(wanted))]).flatten()
        cells = [
            table[x].to_pylist() if x in table.column_names else [None] * count for x in wanted
        ]
        elsewhere = () if data.is_first_release else rows_without_bytes(parquet, columns, number)
        for row, (name, label, group, own_split) in enumerate(zip(*cells, strict=True)):
            with error_context(path):
                label = named_class(label, columns.class_names)
                own_split = named_class(own_split, split_names.get(data.split_column or ""))
                own_split = split_of(own_split) if data.split_column else split
            run = row * RUNS_A_GROUP // count
            origin: Origin = ParquetRow(path, columns.image, number, row, run, listed)
            if name and row in elsewhere:
                origin = ImageFile(os.path.join(root, name))
            name = f"{split}/{name}" if name else f"{file}/{len(items)}"
            label = None if own_split == "unlabelled" else label
            items.append(Item(name, own_split, label, origin, group=text_of(group)))
    return items


def rows_without_bytes(parquet: pq.ParquetFile, columns: Columns, group: int) -> set[int]:
    """`datasets` can store only an image's path. The statistics usually say that it has not."""
    metadata = parquet.metadata.row_group(group)
    chunks = (metadata.column(number) for number in range(metadata.num_columns))
    chunk = next((x for x in chunks if x.path_in_schema == f"{columns.image}.bytes"), None)
    if chunk is None or (chunk.statistics is not None and chunk.statistics.null_count == 0):
        return set()
    is_null = images_in(parquet, columns.image, group).is_null().to_pylist()
    return {row for row, lacks in enumerate(is_null) if lacks}


def with_distinct_names(items: list[Item]) -> list[Item]:
    """`datasets` keeps only a file's last name, so rows often share one: `1.jpg`, `1.jpg#2`, …"""
    seen: Counter[str] = Counter()

    def named(item: Item) -> Item:
        seen[item.name] += 1
        repeats = seen[item.name]
        return item if repeats == 1 else named(replace(item, name=f"{item.name}#{repeats}"))

    return [*map(named, items)]


def has_images(path: str) -> bool:
    with parquet_file(path) as parquet:
        return any(holds_images(field.type) for field in parquet.schema_arrow)


def holds_images(type: pa.DataType) -> bool:
    if pa.types.is_struct(type) and type.get_field_index("bytes") >= 0:
        type = type.field("bytes").type
    return pa.types.is_binary(type) or pa.types.is_large_binary(type) or type == pa.binary_view()


def declared_classes(schema: pa.Schema) -> dict[str, list[str]]:
    """The class names of each ClassLabel column, from Hugging Face's metadata."""
    metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = metadata.get("info", {}).get("features", {})
    classes = {k: v for k, v in features.items() if isinstance(v, dict) and "names" in v}
    return {
        name: each["names"] for name, each in classes.items() if isinstance(each["names"], list)
    }


def named_class(label: Any, names: list[str] | None) -> str | None:
    if isinstance(label, float):  # pandas makes floats of whole numbers that have gaps
        if not (math.isnan(label) or label.is_integer()):
            raise InputError(f"the label {label} is not a class.")
        label = None if math.isnan(label) else int(label)
    if label in (None, -1, "-1", ""):
        return None
    if names is None or not isinstance(label, int):
        return str(label)
    if not 0 <= label < len(names):
        raise InputError(f"the label {label} is not one of its {len(names)} classes.")
    return names[label]
