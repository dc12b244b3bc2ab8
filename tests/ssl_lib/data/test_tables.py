"""A table of labels, however it was saved, says what a clean one says."""

import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ssl_lib import InputError
from tests.support.samples import catalog_of, write
from tests.support.scientific import picture, png

LABELS = {f"part {n // 4}/é{n}.png": ("007", "naïve, tired", None)[n % 3] for n in range(9)}
ROWS = [[name, label or ""] for name, label in LABELS.items()]
HEADER = ["file_name", "label"]


@pytest.fixture
def root(tmp_path):
    for number, name in enumerate(LABELS):
        write(tmp_path / "images" / name, png(picture(number)))
    return tmp_path / "images"


def text(rows, **options):
    csv.writer(buffer := io.StringIO(), **options).writerows(rows)
    return buffer.getvalue()


def renamed(change):
    return text([HEADER, *([change(name), label] for name, label in ROWS)])


def labels_in(root, cache, content, settings=None, name="labels.csv"):
    table = write(root.parent / name, content if isinstance(content, bytes) else content.encode())
    catalog = catalog_of(root, cache, {"data.labels": table} | (settings or {}))
    return {item.name: item.label for item in catalog.items}, catalog.notes


CLEAN = text([HEADER, *ROWS])
SAVED = {
    "clean": CLEAN,
    "semicolons": text([[*row, "0,5"] for row in [HEADER, *ROWS]], delimiter=";"),
    "tabs": text([HEADER, *ROWS], delimiter="\t"),
    "all quoted": text([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "old Mac lines": text([HEADER, *ROWS], lineterminator="\r"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": text([HEADER, *ROWS], delimiter="\t").encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "title": "Scans, batch 2\n\nBy:;Lab\n" + text([HEADER, *ROWS], delimiter=";"),
    "title with as many cells": "Scans,2024\n" + CLEAN,
    "Excel's hint": "sep=;\n" + text([HEADER, *ROWS], delimiter=";"),
    "empty rows and columns": text([["", *row, ""] for row in [[], HEADER, [], *ROWS, []]]),
    "spaces": text([[f" {cell} " for cell in row] for row in [HEADER, *ROWS]]),
    "numbered rows": text([[n or "", *row] for n, row in enumerate([HEADER, *ROWS])]),
    "other names": text([["Diagnosis", "Scan"], *(row[::-1] for row in ROWS)]),
    "capitals": text([["File Name", "Label", "age"], *([*row, 7] for row in ROWS)]),
    "a row twice": text([HEADER, *ROWS, ROWS[0]]),
    "backslashes": renamed(lambda name: ".\\" + name.replace("/", "\\")),
    "no extensions": renamed(lambda name: name.removesuffix(".png")),
    "no folders": renamed(lambda name: name.split("/")[1]),
    "another case": renamed(str.upper),
    "macOS's accents": renamed(lambda name: name.replace("é", "e\u0301")),
    "from above": renamed(lambda name: f"data/images/{name}"),
    "another machine's": renamed(lambda name: f"C:\\Users\\lab\\scans\\{name}"),
}


@pytest.mark.parametrize("form", SAVED)
def test_it_gives_the_same_labels_as_a_clean_one(form, root, cache):
    assert labels_in(root, cache, SAVED[form]) == (LABELS, [])


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_metadata_is_found_unasked_and_its_folders_are_not_classes(suffix, root, cache):
    records = [{"file_name": name, "label": label} for name, label in LABELS.items()]
    if suffix == "parquet":
        pq.write_table(pa.Table.from_pylist(records), root / "metadata.parquet")
    else:
        content = CLEAN if suffix == "csv" else "\n".join(map(json.dumps, records))
        write(root / f"metadata.{suffix}", content.encode())
    (root.parent / "set").mkdir()
    catalog = catalog_of(root.rename(root.parent / "set/train").parent, cache)
    assert {x.name.removeprefix("train/"): x.label for x in catalog.items} == LABELS
    assert (catalog.tables, catalog.unused_tables) == ([f"train/metadata.{suffix}"], [])

    by_folders = catalog_of(root.parent / "set", cache, {"data.labels": "folders"})
    assert {item.label for item in by_folders.items} == {"part 0", "part 1", "part 2"}


def test_a_table_that_gives_no_labels_is_named(root, cache):
    write(root / "metadata.csv", text([["file_name", "caption"], *ROWS]).encode())
    for name in "diagnoses.csv", "notes.xlsx", "a.npy", "b.npy", "README.md":
        write(root / name, b"x")
    catalog = catalog_of(root, cache)
    assert catalog.items[0].label == "part 0"
    assert catalog.unused_tables == [
        *("metadata.csv (it has caption, but no label)", "diagnoses.csv", "notes.xlsx")
    ]
    assert catalog.notes == ["Files that are not read as images: 2 .npy."]


def test_rows_and_images_that_do_not_match_are_counted(root, cache):
    rows = [HEADER, ["gone.png", "007"], *ROWS[1:], [ROWS[3][0], "other"]]
    labels, notes = labels_in(root, cache, text(rows))
    assert labels == LABELS | {ROWS[0][0]: None, ROWS[3][0]: None}
    assert [note.partition(": ")[2] for note in notes] == [
        "rows with no image: 1 (gone.png).",
        "images under two labels, which count as unlabelled: part 0/é3.png (007 and other).",
        "images with no row, and so no label: 1 (part 0/é0.png).",
    ]


def test_aligned_columns_without_a_header_are_given_by_number(root, cache):
    content = "".join(f"{'é' + str(n) + '.png':<{9 + n}}{n % 2}.0    mono\n" for n in range(9))
    with pytest.raises(InputError, match="no header, so give its columns by number"):
        labels_in(root, cache, content)
    labels, _ = labels_in(root, cache, content, {"data.path_column": 1, "data.label_column": 2})
    assert list(labels.values()) == [f"{n % 2}.0" for n in range(9)]


def test_numbered_images_are_not_taken_for_the_numbers_of_the_rows(tmp_path, cache):
    for number in range(6):
        write(tmp_path / f"images/{number}.png", png(picture(number)))
    rows = [[n, 5 - n, "ab"[n % 2]] for n in range(6)]
    labels, _ = labels_in(tmp_path / "images", cache, text([["", "id", "label"], *rows]))
    assert labels == {f"{n}.png": "ba"[n % 2] for n in range(6)}
    with pytest.raises(InputError, match="columns row, scan all name images"):
        labels_in(tmp_path / "images", cache, text([["row", "scan", "label"], *rows]))


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("", {}, "No cell of it names an image"),
        ("file_name,label\nx.png,a", {}, "Its last row has 'x.png', 'a'"),
        (CLEAN, {"data.label_column": "lable"}, "no column 'lable'.*Did you mean label"),
        (CLEAN, {"data.path_column": "label"}, "no cell of 'label' names an image"),
        (CLEAN, {"data.split_column": "label"}, "row of part 0/é0.png: .* holds '007'"),
        (text([["file", "a", "b"], *ROWS]), {}, "data.label_column=NAME. It has a, b"),
        (CLEAN.replace("é6.png,", 'é6.png,"'), {}, "quotation mark"),
        (CLEAN, {"data.labels": "nowhere.csv"}, "nowhere.csv is not a file"),
    ],
    ids=range(8),
)
def test_what_is_unclear_is_refused_with_the_cause(content, settings, message, root, cache):
    with pytest.raises(InputError, match=message):
        labels_in(root, cache, content, settings)


def test_a_name_that_fits_several_images_is_refused(root, cache):
    write(root / "part 1/é0.png", png(picture(99)))
    with pytest.raises(InputError, match=r"could be any of part 0/é0\.png, part 1/é0\.png"):
        labels_in(root, cache, SAVED["no folders"])


def test_tiny_imagenets_validation_images_are_labelled_from_its_text_file(tmp_path, cache):
    for n in range(12):
        folder = f"train/n0{n % 2}" if n < 8 else "val" if n < 10 else "test"
        write(tmp_path / f"set/{folder}/images/{n}.JPEG", png(picture(n)))
    write(tmp_path / "set/val/val_annotations.txt", b"8.JPEG\tn01\t0\t0\n9.JPEG\tn00\t0\t0\n")
    splits, _ = catalog_of(tmp_path / "set", cache).split()
    assert {x.name[-6:]: x.label for x in splits.test} == {"8.JPEG": "n01", "9.JPEG": "n00"}
    assert "held out but have no label: test/images/10.JPEG" in splits.notes[0]


@pytest.mark.parametrize("marker", ["NA", "#N/A", "NULL", "-1.0"])
def test_a_marker_of_a_missing_label_is_no_class(marker, root, cache):
    labels, notes = labels_in(root, cache, text([HEADER, *([x, y or marker] for x, y in ROWS)]))
    assert labels == LABELS
    assert notes[0].endswith(f"labels of {marker}, which count as unlabelled: 3.")


@pytest.mark.parametrize("numbers", ["", "id", "Unnamed: 0"])
def test_row_numbers_are_not_taken_for_the_names_of_numbered_images(numbers, tmp_path, cache):
    for number in range(6):
        write(tmp_path / f"images/{number}.png", png(picture(number)))
    rows = [[numbers, "scan", "label"], *([n, f"{5 - n}.png", f"c{5 - n}"] for n in range(6))]
    labels, _ = labels_in(tmp_path / "images", cache, text(rows))
    assert labels == {f"{n}.png": f"c{n}" for n in range(6)}


def test_a_folder_that_no_table_covers_does_not_become_a_class(root, cache):
    rows = [HEADER, *([name.split("/")[1], label] for name, label in ROWS[:4])]
    write(root / "part 0/metadata.csv", text(rows).encode())
    catalog = catalog_of(root, cache)
    assert {item.label for item in catalog.items} == {"007", "naïve, tired", None}
    assert "part 1, part 2 count as unlabelled" in catalog.notes[-1].replace(" and", ",", 1)


def test_a_held_out_image_without_a_row_is_not_trained_on(tmp_path, cache):
    names = [f"{split}/{n}.png" for split in ("train", "test") for n in range(3)]
    for number, name in enumerate(names):
        write(tmp_path / "set" / name, png(picture(number)))
    rows = [[*HEADER, "part"], *([name, "a", name.split("/")[0]] for name in names[:-1])]
    table = write(tmp_path / "labels.csv", text(rows).encode())
    catalog = catalog_of(
        tmp_path / "set", cache, {"data.labels": table, "data.split_column": "part"}
    )
    assert [(x.split, x.label) for x in catalog.items if x.name == names[-1]] == [("test", None)]


@pytest.mark.parametrize("has_own_table", [False, True])
def test_unlabelled_images_have_groups_too(has_own_table, root, tmp_path, cache):
    for number in 0, 1:
        write(tmp_path / f"more/x{number}.png", png(picture(50 + number)))
    header, more = [*HEADER, "patient"], [["x0.png", "", "p0"]]
    rows = [header, *([*row, f"p{n}"] for n, row in enumerate(ROWS))]
    if has_own_table:
        write(tmp_path / "more/metadata.csv", b"file_name,patient\nx0.png,p0\n")
    settings = {"data.group_column": "patient", "data.unlabelled": tmp_path / "more"}
    table = write(tmp_path / "labels.csv", text(rows + more * (not has_own_table)).encode())
    catalog = catalog_of(
        root, cache, settings | {"data.labels": table, "data.label_column": "label"}
    )
    assert [item.group for item in catalog.items if item.split == "unlabelled"] == ["p0", None]
    assert "1 images have no patient (x1.png)" in catalog.notes[-1]
