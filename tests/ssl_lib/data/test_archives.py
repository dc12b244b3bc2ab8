"""Archives are read in place, and odd entries in a folder stop nothing."""

import gzip
import json
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ssl_lib import InputError
from ssl_lib.io.digests import digest_bytes
from ssl_lib.io.storage import Folder
from tests.support.samples import cached, catalog_of, write
from tests.support.scientific import CLASSES, picture, png, tar, write_set, zipped

IMAGES = [png(picture(number)) for number in range(12)]
EXPECTED = {digest_bytes(x): ("train", CLASSES[n % 2]) for n, x in enumerate(IMAGES)}
WITH_VAL = {k: ("val" if n > 7 else "train", v[1]) for n, (k, v) in enumerate(EXPECTED.items())}


def folders(start="", numbers=range(12)):
    return {f"{start}{CLASSES[n % 2]}/{n}.png": IMAGES[n] for n in numbers}


def samples(numbers, extension="cls", of=lambda n: CLASSES[n % 2]):
    pairs = ((("png", IMAGES[n]), (extension, f"{of(n)}\n".encode())) for n in numbers)
    return {f"{n:03}.{x}": y for n, pair in zip(numbers, pairs, strict=True) for x, y in pair}


def read(source, cache, settings=None):
    catalog = cached(source, cache, settings)
    assert not catalog.split()[1]
    return {item.key: (item.split, item.label) for item in catalog.items}


TABLE = "file_name,label\n" + "".join(f"{n}.png,{CLASSES[n % 2]}\n" for n in range(12))
FLAT = {f"{n}.png": x for n, x in enumerate(IMAGES)}
TRAIN, VAL = range(8), range(8, 12)
LAYOUTS = {
    "a zip of class folders": ({"a.zip": zipped(folders())}, EXPECTED),
    "macOS's zip": ({"a.zip": zipped(folders("pets/") | {"__MACOSX/._0.png": b"x"})}, EXPECTED),
    "a tar": ({"a.tar": tar(folders("./pets/"))}, EXPECTED),
    "a zip with a table": ({"a.zip": zipped(FLAT | {"metadata.csv": TABLE})}, EXPECTED),
    "one shard": ({"train-000.tar": tar(samples(range(12)))}, EXPECTED),
    "shards": ({"train-0.tar": tar(samples(TRAIN)), "val-0.tar": tar(samples(VAL))}, WITH_VAL),
    "splits in a zip": (
        {"a.zip": zipped(folders("train/", TRAIN) | folders("val/", VAL))},
        WITH_VAL,
    ),
    "a zip for each split": (
        {"train.zip": zipped(folders("train/", TRAIN)), "val.zip": zipped(folders("", VAL))},
        WITH_VAL,
    ),
    "numbered parts of a folder": (
        {
            "pets-1.zip": zipped(folders("pets/", TRAIN)),
            "pets-2.zip": zipped(folders("pets/", VAL)),
        },
        EXPECTED,
    ),
    "zips that are named otherwise than their splits": (
        {"a.zip": zipped(folders("train/", TRAIN)), "b.zip": zipped(folders("val/", VAL))},
        WITH_VAL,
    ),
    "a table that names the zip's folder": (
        {
            "a.zip": zipped(
                {f"pets/{name}": x for name, x in FLAT.items()}
                | {"pets/metadata.csv": TABLE.replace("\n", "\npets/", 12)}
            )
        },
        EXPECTED,
    ),
    "keys with dots": (
        {"0.tar": tar({f"v1.2.{name}": x for name, x in samples(range(12)).items()})},
        EXPECTED,
    ),
    "a tar for each class": (
        {f"{CLASSES[n]}.tar": tar(dict([*FLAT.items()][n::2])) for n in (0, 1)},
        EXPECTED,
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_archive_gives_what_its_folder_would(layout, tmp_path, cache):
    files, expected = LAYOUTS[layout]
    paths = [write(tmp_path / "set" / name, content) for name, content in files.items()]
    assert read(tmp_path / "set", cache) == expected
    assert len(paths) > 1 or read(paths[0], cache) == expected


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["shards", "splits in a zip"])
def test_and_so_does_one_in_a_bucket(layout, bucket, cache):
    files, expected = LAYOUTS[layout]
    for name, content in files.items():
        Folder(bucket).write(name, content)
    assert read(bucket, cache) == expected


def test_a_shards_json_gives_labels_and_groups(tmp_path, cache):
    members = samples(range(12), "json", lambda n: json.dumps({"label": n % 2, "slide": n // 2}))
    shard = write(tmp_path / "000.tar", tar(members))
    items = catalog_of(shard, cache, {"data.group_column": "slide"}).items
    assert [(x.label, x.group) for x in items] == [(str(n % 2), str(n // 2)) for n in range(12)]
    with pytest.raises(InputError, match="'patient' is not allowed"):
        catalog_of(shard, cache, {"data.group_column": "patient"})


def test_the_cache_follows_an_archive_that_changes(tmp_path, cache):
    cached(archive := write(tmp_path / "a.zip", zipped(folders())), cache).hashes.save()
    write(archive, zipped(folders() | {"cat/0.png": png(picture(99))}))
    catalog = catalog_of(archive, cache)
    assert [item.name for item in catalog.images.missing(catalog.items)] == ["cat/0.png"]


WHOLE = tar(samples(range(12)))
TWO_IMAGES = tar(samples(range(12)) | {"000.mask.png": IMAGES[1]})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("0.tar", WHOLE[:3000], "0.tar cannot be read as a tar"),
        ("0.tar", WHOLE[: WHOLE.index(b"005.png")], "it has been cut short"),
        ("a.zip", zipped(folders())[:-30], "a.zip cannot be read as a zip"),
        ("a.tar.gz", gzip.compress(WHOLE), "decompress a.tar.gz first"),
        ("0.tar", TWO_IMAGES, "png, mask.png; choose one with --set data.image_column"),
    ],
    ids=range(5),
)
def test_an_archive_that_cannot_be_read_rightly_is_refused(name, content, message, tmp_path, cache):
    with pytest.raises(InputError, match=message):
        catalog_of(write(tmp_path / name, content), cache)


def test_pipes_and_links_are_skipped_or_visited_once(tmp_path, cache):
    root = write_set(tmp_path / "set", IMAGES.__getitem__)
    for name in "cat/x.jpg", "cat/IM0001":
        os.mkfifo(root / name)
    (root / "cat/self.jpg").symlink_to("self.jpg")
    for one in range(30):
        (folder := root / f"dog/{one}").mkdir()
        for other in range(30):
            (folder / str(other)).symlink_to(f"../{other}")
    (root / "cat/friends").symlink_to("../dog")
    catalog = cached(root, cache, {"data.max_skipped": 0.2})
    assert {x.key: (x.split, x.label) for x in catalog.items} == EXPECTED
    assert len(catalog.items) == 12 and "cat/friends" in catalog.notes[-1]
    assert [each["path"] for each in catalog.split()[1]] == ["cat/self.jpg", "cat/x.jpg"]


@pytest.mark.parametrize("name", ["metadata.csv", "x.parquet", "0.tar"])
def test_a_pipe_that_is_named_like_a_table_or_a_shard_is_refused(name, tmp_path, cache):
    os.mkfifo(write_set(tmp_path / "set", IMAGES.__getitem__) / name)
    with pytest.raises(InputError, match="not a regular file"):
        catalog_of(tmp_path / "set", cache)


def test_lists_of_labels_are_refused_unless_they_are_not_needed(photos, tmp_path, cache):
    images = [{"bytes": each, "path": "0.png"} for each in IMAGES]
    pq.write_table(pa.table({"image": images, "labels": [[0, 1]] * 12}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match=r"data\.unlabelled, or add --set data\.labels=none"):
        catalog_of(tmp_path / "a.parquet", cache)
    items = catalog_of(tmp_path / "a.parquet", cache, {"data.labels": "none"}).items
    assert len({item.name for item in items}) == 12 and not any(item.label for item in items)
    assert len(catalog_of(photos, cache, {"data.unlabelled": tmp_path / "a.parquet"}).items) == 60


def test_parquet_rows_may_hold_only_a_path_and_name_their_group_and_split(tmp_path, cache):
    write_set(tmp_path / "files", IMAGES.__getitem__)
    rows = [
        {
            "image": {"bytes": IMAGES[n] if n % 3 else None, "path": f"files/{name}"},
            **{"label": CLASSES[n % 2], "slide": n // 2, "fold": "Val" if n > 7 else "train"},
        }
        for n, name in enumerate(folders())
    ]
    pq.write_table(pa.Table.from_pylist(rows), path := tmp_path / "a.parquet")
    columns = {"data.group_column": "slide", "data.split_column": "fold"}
    assert read(path, cache, columns) == WITH_VAL
    assert [x.group for x in catalog_of(path, cache, columns).items][2:5] == ["1", "1", "2"]


def test_numbered_tars_of_plain_images_are_classes_and_not_shards(tmp_path, cache):
    for grade in 0, 1:
        write(tmp_path / f"set/grade_{grade}.tar", tar(dict([*FLAT.items()][grade::2])))
    assert {x.label for x in catalog_of(tmp_path / "set", cache).items} == {"grade_0", "grade_1"}


def test_a_picture_beside_an_archive_does_not_hide_it(tmp_path, cache):
    write(tmp_path / "set/pets.zip", zipped(folders()))
    write(tmp_path / "set/banner.png", png(picture(99)))
    assert read(tmp_path / "set", cache) == EXPECTED
    assert "not banner.png" in catalog_of(tmp_path / "set", cache).notes[0]


def test_two_parts_that_hold_one_path_are_refused(tmp_path, cache):
    for part in 1, 2:
        write(tmp_path / f"set/pets-{part}.zip", zipped(folders("pets/")))
    with pytest.raises(InputError, match=r"pets-2\.zip both hold cat/0\.png"):
        catalog_of(tmp_path / "set", cache)


def test_splits_that_are_links_into_the_source_keep_their_images(tmp_path, cache):
    for name, content in (folders("all/a/", TRAIN) | folders("all/b/", VAL)).items():
        write(tmp_path / "set" / name, content)
    (tmp_path / "set/train").symlink_to("all/a")
    (tmp_path / "set/val").symlink_to("all/b")
    assert read(tmp_path / "set", cache) == WITH_VAL
