"""Parquet data sets as Hugging Face stores them: `data/train-00000-of-00002.parquet`, …"""

import json
import math
import os
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import islice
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
from ssl_lib.io.progress import Progress, concurrently, threads_for

# A row group can only be read whole. It is shuffled into shards as this many runs of rows: more
# would mix the classes better, but each run costs a read.
RUNS_A_GROUP = 4
COPIES_OF_A_GROUP = 3  # in memory while it is read: as stored, decompressed and decoded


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
            yield pq.ParquetFile(file, pre_buffer=True)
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


def inspect_rows(path: str, column: str, progress: Progress | None = None) -> list[list[Any]]:
    groups = []
    with parquet_file(path, "is damaged") as parquet:
        for group in range(parquet.num_row_groups):
            groups.append([inspected(x.as_py() or b"") for x in images_in(parquet, column, group)])
            if progress:
                progress.advance(len(groups[-1]))
    return groups


def inspect_parquet(rows: Iterable[ParquetRow], hashes: Hashes) -> None:
    """Has `hashes` remember the files of these rows, reading several at a time."""
    files = {row.path: row for row in rows}.values()
    due = [row for row in files if not hashes.knows(row.path, row.stamp, "rows")]
    sizes = concurrently(sizes_of, [row.path for row in due], "Opening", "Parquet files")

    def read(row: ParquetRow) -> None:
        compute = partial(inspect_rows, column=row.column, progress=progress)
        hashes.of(row.path, compute, row.stamp, "rows")

    threads = threads_for(COPIES_OF_A_GROUP * max((size for _, size in sizes), default=0))
    with Progress("Hashing", "rows", sum(count for count, _ in sizes)) as progress:
        progress.map(read, due, threads, amount=0)


def sizes_of(path: str) -> tuple[int, int]:
    """Its rows, and the bytes of its largest row group."""
    with parquet_file(path) as parquet:
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        return parquet.metadata.num_rows, max((x.total_byte_size for x in groups), default=0)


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
    read = partial(Cells.read, data=data, labelled=labelled)
    cells = concurrently(read, [os.path.join(root, x) for x in files], "Reading", "Parquet labels")
    with Progress("Listing", "rows", sum(each.table.num_rows for each in cells)) as progress:
        for file, each in zip(files, cells, strict=True):
            listing.items += list_rows(each, root, file, splits[file] or "train", data)
            progress.done = len(listing.items)
    if not data.is_first_release:
        listing.items = with_distinct_names(listing.items)
    names = Counter(cells[0].columns.class_names or ())
    if shared := [name for name, uses in names.items() if uses > 1]:
        listing.notes.append(f"Classes that share a name are taken for one: {some(shared)}.")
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


@dataclass(frozen=True)
class Cells:
    """What listing needs of one file, which is everything but the images."""

    path: str
    stamp: Stamp
    columns: Columns
    split_names: list[str] | None  # if the splits are a ClassLabel's numbers
    table: pa.Table  # of the images' names, labels, groups and splits, in that order
    group_sizes: list[int]
    may_lack_bytes: list[bool]  # of each row group

    @classmethod
    def read(cls, path: str, data: Data, labelled: bool) -> "Cells":
        with parquet_file(path) as parquet:
            columns = Columns.of(schema := parquet.schema_arrow, path, data, labelled)
            wanted = f"{columns.image}.path", columns.label, data.group_column, data.split_column
            distinct = [*filter(None, dict.fromkeys(wanted))]
            table = parquet.read(distinct, use_threads=False).flatten()
            blank = pa.nulls(parquet.metadata.num_rows)
            cells = [table[x] if x in table.column_names else blank for x in wanted]
            groups = [*map(parquet.metadata.row_group, range(parquet.num_row_groups))]
            return cls(
                path,
                stamp(path),
                columns,
                declared_classes(schema).get(data.split_column or ""),
                pa.table(cells, ["name", "label", "group", "split"]),
                [group.num_rows for group in groups],
                [may_lack_bytes(group, columns.image) for group in groups],
            )

    def rows_without_bytes(self, group: int) -> set[int]:
        if not self.may_lack_bytes[group]:
            return set()
        is_null = read_group(self.path, self.columns.image, group, self.stamp).is_null()
        return {row for row, lacks in enumerate(is_null.to_pylist()) if lacks}


def may_lack_bytes(group: pq.RowGroupMetaData, column: str) -> bool:
    """`datasets` can store only an image's path. The statistics usually say that it has not."""
    chunks = map(group.column, range(group.num_columns))
    chunk = next((x for x in chunks if x.path_in_schema == f"{column}.bytes"), None)
    return chunk is not None and (chunk.statistics is None or chunk.statistics.null_count != 0)


def list_rows(cells: Cells, root: str, file: str, of_file: str, data: Data) -> list[Item]:
    """`of_file` is the split that the file's name gives."""
    path, columns, split, items = cells.path, cells.columns, of_file, list[Item]()
    rows = zip(*(column.to_pylist() for column in cells.table.columns), strict=True)
    for number, count in enumerate(cells.group_sizes):
        elsewhere = () if data.is_first_release else cells.rows_without_bytes(number)
        with error_context(path):
            for row, (name, label, group, own_split) in enumerate(islice(rows, count)):
                label = named_class(label, columns.class_names)
                if data.split_column:
                    split = split_of(named_class(own_split, cells.split_names))
                run = row * RUNS_A_GROUP // count
                origin: Origin = ParquetRow(path, columns.image, number, row, run, cells.stamp)
                if name and row in elsewhere:
                    origin = ImageFile(os.path.join(root, name))
                name = f"{of_file}/{name}" if name else f"{file}/{len(items)}"
                label = None if split == "unlabelled" or label is None else sys.intern(label)
                items.append(Item(name, split, label, origin, group=text_of(group)))
    return items


def with_distinct_names(items: list[Item]) -> list[Item]:
    """`datasets` keeps only a file's last name, so rows often share one: `1.jpg`, `1.jpg#2`, …"""
    if len({item.name for item in items}) == len(items):
        return items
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
