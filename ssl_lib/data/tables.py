"""Reads a table of labels into rows of cells: CSV and its kin, JSON Lines or Parquet."""

import csv
import io
import json
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from charset_normalizer import from_bytes

from ssl_lib.data.files import suffix_of
from ssl_lib.data.parquet import declared_classes, named_class
from ssl_lib.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods")
SEPARATORS = ",;\t| "
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what spreadsheets save
MAX_BYTES = 2**31
ROWS_TRIED = 1000


@dataclass(frozen=True)
class Table:
    rows: list[list[Any]]  # all of one width, with any title and header
    starts_with_header: bool  # if not, the header has to be looked for


def read_table(name: str, content: bytes, names_an_image: Callable[[str], bool]) -> Table:
    suffix = suffix_of(name)
    if suffix in (*WORKBOOK_SUFFIXES, ".json"):
        raise InputError("Save it as CSV, TSV, JSON Lines or Parquet.")
    if len(content) > MAX_BYTES:
        raise InputError(f"It has more than the limit of {MAX_BYTES:,} bytes.")
    if suffix == ".parquet":
        return Table(parquet_rows(content), starts_with_header=True)
    if (decoded := from_bytes(content, cp_isolation=ENCODINGS, threshold=10).best()) is None:
        raise InputError("It is not text in UTF-8. Save it as “CSV UTF-8”.")
    if suffix in (".jsonl", ".ndjson"):
        return Table(json_rows(str(decoded)), starts_with_header=True)
    return Table(delimited_rows(str(decoded), names_an_image), starts_with_header=False)


def parquet_rows(content: bytes) -> list[list[Any]]:
    try:
        table = pq.read_table(pa.BufferReader(content))
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"It cannot be read as Parquet: {error}") from None
    columns = table.to_pydict()
    for column, names in declared_classes(table.schema).items():
        if column in columns:
            columns[column] = [named_class(value, names) for value in columns[column]]
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def json_rows(text: str) -> list[list[Any]]:
    records = []
    for number, line in enumerate(io.StringIO(text, newline=None), start=1):
        try:
            records += [{**json.loads(line)}] if line.strip() else []
        except (ValueError, TypeError):
            raise InputError(f"Line {number} is not a JSON object.") from None
    columns = list(dict.fromkeys(name for record in records for name in record))
    return [columns, *([record.get(name) for name in columns] for record in records)]


def delimited_rows(text: str, names_an_image: Callable[[str], bool]) -> list[list[Any]]:
    """The separator is the one that sets the most images' names apart.

    Counting marks alone would be misled by a title, by decimal commas and by aligned columns.
    """

    def rows_with(separator: str) -> Any:
        lines = io.StringIO(text, newline=None)
        return csv.reader(lines, delimiter=separator, skipinitialspace=True)

    def names_found(separator: str) -> int:
        rows = islice(rows_with(separator), ROWS_TRIED)
        return sum(len(row) > 1 and any(map(names_an_image, row)) for row in rows)

    try:
        rows = list(reader := rows_with(max(SEPARATORS, key=names_found)))
    except csv.Error as error:
        raise InputError(f"It cannot be read as a table: {error}.") from None
    if reader.line_num > len(rows) and any(swallows_rows(row, names_an_image) for row in rows):
        raise InputError("A quotation mark in it is never closed.")
    width = max(map(len, rows), default=0)
    return [row + [""] * (width - len(row)) for row in rows]


def swallows_rows(row: list[str], names_an_image: Callable[[str], bool]) -> bool:
    """Whether a cell of several lines holds what should be other images' rows."""
    lines = (line for cell in row for line in cell.split("\n")[1:])
    cells = (cell for line in lines for mark in SEPARATORS[:-1] for cell in line.split(mark))
    return any("." in cell and names_an_image(cell) for cell in cells)
