"""Gives images the labels, groups and splits that tables state for them."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from ssl_lib.config.settings import FROM_FOLDERS, NO_LABELS, Data
from ssl_lib.data.columns import class_of, split_of, text_of, value_of
from ssl_lib.data.files import ImageFile, Parts, as_text, suffix_of
from ssl_lib.data.image_names import ImageNames
from ssl_lib.data.items import HELD_OUT, SPLIT_NAMES, Item, Listing, Origin
from ssl_lib.data.table_layout import Layout, find_layout
from ssl_lib.data.tables import TABLE_SUFFIXES, read_table
from ssl_lib.errors import InputError, StorageError, error_context, some
from ssl_lib.io.addresses import full_address, info
from ssl_lib.io.progress import Progress, tracked

LIKE_GROUPS = re.compile(r"group|patient|subject|slide|scene|video|lesion|study|site|module", re.I)
LIKE_SPLITS = re.compile(r"split|subset|partition|^(data.?)?set$", re.I)


@dataclass(frozen=True)
class LabelTable:
    name: str
    origin: Origin
    folder: str  # where it lies in the source; unless it was named, it covers only that folder
    data: Data  # the settings of its columns
    is_named: bool = False

    @property
    def start(self) -> str:
        """How the names of the images that it covers begin."""
        return "" if self.is_named or not self.folder else f"{self.folder}/"


class Annotation(NamedTuple):
    label: str | None
    group: str | None
    split: str | None


def find_tables(root: str, files: Mapping[Parts, Origin], data: Data) -> list[LabelTable]:
    """The one that `data.labels` names, or else those that are found unasked."""
    if data.names_a_table:
        return [named_table(root, files, data)]
    has_columns = data.group_column or data.split_column
    if data.is_first_release or (data.labels and not has_columns):
        return []
    tables: dict[Parts, LabelTable] = {}
    for parts, origin in files.items():
        *folders, file = parts
        stem, name, folder = os.path.splitext(file)[0].lower(), "/".join(parts), "/".join(folders)
        if stem == "metadata" and suffix_of(file) in TABLE_SUFFIXES:
            settings = data
        elif folders and file == f"{folders[-1]}_annotations.txt" and is_held_out(folders[-1]):
            # As Tiny ImageNet has it.
            settings = Data(path_column="1", label_column="2")
        else:
            continue
        if other := tables.get(parts[:-1]):
            raise InputError(f"{root} has {other.name} and {name}. Name one in data.labels.")
        tables[parts[:-1]] = LabelTable(as_text(name), origin, as_text(folder), settings)
    return list(tables.values())


def is_held_out(folder: str) -> bool:
    return SPLIT_NAMES.get(folder.lower()) in HELD_OUT


def named_table(root: str, files: Mapping[Parts, Origin], data: Data) -> LabelTable:
    """It is looked for as any path is, and then within the source."""
    address = full_address(given := str(data.labels), "data.labels")
    exists = info(address).is_file
    parts = tuple((address.removeprefix(f"{root}/") if exists else given).split("/"))
    if parts in files:
        name, folder = as_text("/".join(parts)), as_text("/".join(parts[:-1]))
        return LabelTable(name, files[parts], folder, data, is_named=True)
    if not exists:
        raise InputError(
            f"data.labels: {address} is not a file. Allowed: a table, folders or none."
        )
    return LabelTable(address, ImageFile(address), "", data, is_named=True)


def apply_tables(listing: Listing, tables: list[LabelTable], roots: set[str]) -> None:
    """`roots` are names that a table's paths may have for the source itself."""
    starts = tuple(table.start for table in tables if apply_table(listing, table, roots))
    labelled = [item for item in listing.items if item.label]
    stated = {item.label for item in labelled if item.name.startswith(starts)}
    folders = {str(item.label) for item in labelled if not item.name.startswith(starts)}
    if stated and folders and stated.isdisjoint(folders):
        listing.items = [
            x if x.name.startswith(starts) else replace(x, label=None) for x in listing.items
        ]
        listing.notes.append(
            f"The images in {some(sorted(folders))} count as unlabelled, since no table covers "
            "them and their folders are not among the tables' classes."
        )


def apply_table(listing: Listing, table: LabelTable, roots: set[str]) -> bool:
    """Returns whether it has labels."""
    start = table.start
    covered = [item.name for item in listing.items if item.name.startswith(start)]
    names, data = ImageNames(covered, roots, table.folder), table.data
    with error_context(table.name):
        try:
            content = table.origin.read()
        except StorageError:
            raise
        except OSError as error:
            raise InputError(f"{error.strerror or error}.") from None
        with Progress("Reading", table.name):
            cells = read_table(table.name, content, lambda cell: bool(names.matches(cell)))
            layout = find_layout(cells, names, data, table.is_named)
        if data.labels in (NO_LABELS, FROM_FOLDERS):
            layout = replace(layout, label=None)
        found, notes = annotations_in(layout, names)
    if (layout.label, layout.group, layout.split) == (None, None, None):
        listing.unused_tables.append(f"{table.name} (it has {some(layout.unused)}, but no label)")
        return False

    def annotated(item: Item) -> Item:
        label, group, split = found.get(item.name, (None, None, None))
        if layout.split is not None:  # what has no row must not leave a held-out folder
            top = item.name.partition("/")[0]
            split = split or (SPLIT_NAMES[top.lower()] if is_held_out(top) else "unlabelled")
        split, label = split or item.split, item.label if layout.label is None else label
        label = None if split == "unlabelled" else label
        return replace(item, label=label, split=split, group=group or item.group)

    listing.items = [annotated(x) if x.name.startswith(start) else x for x in listing.items]
    listing.has_splits |= layout.split is not None
    listing.tables.append(table.name)
    if lacking := [name for name in covered if name not in found]:
        effect = ", and so no label" * (layout.label is not None or layout.split is not None)
        notes.append(f"images with no row{effect}: {len(lacking):,} ({some(lacking, 3)})")
    listing.notes += [f"{table.name}: {note}." for note in (*notes, *hints(layout))]
    return layout.label is not None


def annotations_in(layout: Layout, names: ImageNames) -> tuple[dict[str, Annotation], list[str]]:
    found: dict[str, Annotation] = {}
    missing, labels_of, markers = [], dict[str, set[str]](), list[str]()
    for row in tracked(layout.rows, "Matching", "rows of the table"):
        cell = text_of(row[layout.path]) or ""
        if len(images := names.matches(cell)) > 1:
            raise InputError(f"{cell} could be any of {some(images, 3)}. Give more of its path.")
        if not images:
            missing.append(cell or "a blank")
            continue
        label, group, split = (
            None if at is None else row[at] for at in (layout.label, layout.group, layout.split)
        )
        with error_context(f"the row of {cell}"):
            split = None if layout.split is None else split_of(text_of(split))
            own = Annotation(class_of(label), value_of(group), split)
        markers += [x for x in [text_of(label)] if x and own.label is None]
        first = found.setdefault(images[0], own)
        if first[1:] != own[1:]:
            raise InputError(f"{images[0]} has two rows, which differ in their group or split.")
        if first.label != own.label:
            labels_of.setdefault(images[0], set()).update(filter(None, (first.label, own.label)))

    for name, labels in labels_of.items():
        found[name] = found[name]._replace(label=min(labels) if len(labels) == 1 else None)
    torn = [f"{name} ({' and '.join(sorted(x))})" for name, x in labels_of.items() if len(x) > 1]
    spellings = some(sorted({*markers}))
    notes = {
        f"rows with no image: {len(missing):,} ({some(missing, 3)})": missing,
        f"images under two labels, which count as unlabelled: {some(torn, 3)}": torn,
        f"labels of {spellings}, which count as unlabelled: {len(markers):,}": markers,
    }
    return found, [note for note, applies in notes.items() if applies]


def hints(layout: Layout) -> Iterator[str]:
    kinds = {"group": (layout.group, LIKE_GROUPS), "split": (layout.split, LIKE_SPLITS)}
    for kind, (used, pattern) in kinds.items():
        if used is None and (column := next(filter(pattern.search, layout.unused), None)):
            yield f"its column {column} is not used; data.{kind}_column would split by it"
