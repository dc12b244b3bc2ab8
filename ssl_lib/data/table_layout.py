"""Finds a table's header, and its columns of file names, labels, groups and splits."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ssl_lib.config.settings import Data
from ssl_lib.data.columns import LABEL_COLUMNS, text_of
from ssl_lib.data.files import IMAGE_SUFFIXES, suffix_of
from ssl_lib.data.image_names import ImageNames
from ssl_lib.data.tables import Table
from ssl_lib.errors import InputError, did_you_mean, some

PATH_COLUMN = re.compile(r"(image|img|file|photo)?.?(file)?.?(name|path|id)?s?")
OTHER_LABEL_COLUMNS = ("class", "class_name", "category", "target")
ROW_NUMBERS = ("", "index", "unnamed: 0")  # as pandas names them
ROWS_TRIED = 20_000  # spread over the table, since it may list far more images than are here


@dataclass(frozen=True)
class Layout:
    header: list[str]  # empty if it has none
    rows: list[list[Any]]  # those below the header
    path: int
    label: int | None
    group: int | None
    split: int | None

    @property
    def unused(self) -> list[str]:
        used = self.path, self.label, self.group, self.split
        return [name for place, name in enumerate(self.header) if name and place not in used]


def find_layout(table: Table, names: ImageNames, data: Data, is_named: bool) -> Layout:
    """A table that the user has named, and that has one other column, has its labels there."""
    rows = [row for row in table.rows if any(map(text_of, row))]
    found = images_by_column(rows[table.starts_with_header :], names)
    if not any(found):
        examples = some([repr(text_of(cell)) for cell in rows[-1]], 3) if rows else "nothing"
        raise InputError(
            f"No cell of it names an image of the data. Its last row has {examples}."
            + " To leave it aside, add --set data.labels=folders." * (not is_named)
        )
    at = 0 if table.starts_with_header else header_row(rows, found, names, data)
    header = [] if at is None else [text_of(cell) or "" for cell in rows[at]]
    given = data.label_column or data.group_column or data.split_column
    if not header and not (given or "").isdigit():
        raise InputError(
            "It has no header, so give its columns by number, as in "
            "--set data.path_column=1 --set data.label_column=2."
        )

    def column(key: str) -> int | None:
        return place_of(key, getattr(data, key), header, len(found))

    path, group, split = column("path_column"), column("group_column"), column("split_column")
    body = rows if at is None else rows[at + 1 :]
    path = path_column(header, body, found) if path is None else path
    if not found[path]:
        raise InputError(f"data.path_column: no cell of {data.path_column!r} names an image.")
    if (label := column("label_column")) is None:
        others = [at for at, name in enumerate(header) if name and at not in (path, group, split)]
        label = label_column(header, others, takes_any=is_named and not given)
    return Layout(header, body, path, label, group, split)


def images_by_column(rows: list[list[Any]], names: ImageNames) -> list[int]:
    """How many different images each column names."""
    columns = zip(*rows[:: 1 + len(rows) // ROWS_TRIED], strict=True)
    cells = ({text_of(cell) or "" for cell in column} for column in columns)
    return [sum(bool(names.matches(cell)) for cell in column) for column in cells]


def header_row(
    rows: list[list[Any]], found: list[int], names: ImageNames, data: Data
) -> int | None:
    """Above the first image's row there may be a title, and rows whose images are missing."""
    paths, above = naming_images(found), []
    for row in rows:
        if any(names.matches(row[x]) or suffix_of(row[x].strip()) in IMAGE_SUFFIXES for x in paths):
            break
        above.append([cell.strip().casefold() for cell in row])
    given = data.path_column, data.label_column, data.group_column, data.split_column
    known = {name.casefold() for name in given if name and not name.isdigit()}
    known |= {*LABEL_COLUMNS, *OTHER_LABEL_COLUMNS}

    def likeness(at: int) -> tuple[bool, bool, int]:
        row = above[at]
        return bool(known & {*row}), any(is_path_name(row[x]) for x in paths), sum(map(bool, row))

    filled = [at for at, row in enumerate(above) if sum(map(bool, row)) > 1]
    possible = [at for at in filled if any(above[at][x] for x in paths)]
    return max(possible, key=likeness, default=None)


def place_of(key: str, given: str | None, header: list[str], width: int) -> int | None:
    if given is None:
        return None
    exact = [at for at, name in enumerate(header) if name == given]
    places = exact or [at for at, name in enumerate(header) if name.casefold() == given.casefold()]
    if len(places) > 1:
        raise InputError(f"data.{key}: several columns are called {given}. Give one's number.")
    if places or (given.isdecimal() and 1 <= int(given) <= width):
        return places[0] if places else int(given) - 1
    offered = some([*filter(None, header)], 20) or f"columns 1 to {width}"
    raise InputError(
        f"data.{key}: it has no column {given!r}, only {offered}.{did_you_mean(given, header)}"
    )


def naming_images(found: list[int]) -> list[int]:
    """Where images are called 1.png and so on, a column that numbers the rows also names some."""
    return [at for at, count in enumerate(found) if count > max(found) / 2]


def path_column(header: list[str], rows: list[list[Any]], found: list[int]) -> int:
    """`id` decides nothing, since it is as often the row's number as the image's."""
    names = [name.casefold() for name in header] or [""] * len(found)
    signs: list[Callable[[int], bool]] = [
        lambda at: names[at] == "file_name",
        lambda at: any(suffix_of(text_of(row[at]) or "") in IMAGE_SUFFIXES for row in rows[:100]),
        lambda at: is_path_name(names[at]) and names[at] != "id",
        lambda at: names[at] not in ROW_NUMBERS,
    ]
    places = naming_images(found)
    for sign in signs:
        places = [*filter(sign, places)] or places
    if len(places) > 1:
        columns = some([header[at] if header and header[at] else str(at + 1) for at in places])
        raise InputError(f"Its columns {columns} all name images. Choose in data.path_column.")
    return places[0]


def is_path_name(name: str) -> bool:
    return len(name) > 1 and bool(PATH_COLUMN.fullmatch(name.casefold()))


def label_column(header: list[str], others: list[int], takes_any: bool) -> int | None:
    for usual in LABEL_COLUMNS, OTHER_LABEL_COLUMNS:
        if len(places := [at for at in others if header[at].casefold() in usual]) > 1:
            columns = some([header[at] for at in places])
            raise InputError(f"It has columns {columns}; choose with --set data.label_column=NAME.")
        if places:
            return places[0]
    if takes_any and len(others) != 1:
        columns = some([header[at] for at in others], 20) or "none"
        raise InputError(f"Name its labels with --set data.label_column=NAME. It has {columns}.")
    return others[0] if takes_any else None
