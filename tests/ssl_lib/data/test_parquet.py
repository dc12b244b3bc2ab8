import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ssl_lib import InputError
from ssl_lib.data.inputs.rgb import RGB
from ssl_lib.data.items import in_reading_order
from ssl_lib.data.parquet import read_group
from tests.support.samples import cached, catalog_of, encoded, photo, write


def write_table(path, columns, class_names=None):
    table = pa.table(columns)
    if class_names:
        features = {
            "image": {"_type": "Image"},
            "label": {"names": class_names, "_type": "ClassLabel"},
        }
        table = table.replace_schema_metadata(
            {"huggingface": json.dumps({"info": {"features": features}})}
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, row_group_size=7)
    return path


def images(count):
    return [{"bytes": encoded(photo(index)), "path": None} for index in range(count)]


@pytest.mark.parametrize("pattern", ["data/{}-0000{}-of-00002.parquet", "default/{}/000{}.parquet"])
def test_a_hugging_face_data_set_equals_the_same_folder(pattern, photos, tmp_path, cache):
    for folder, split in (("train", "train"), ("val", "validation")):
        for shard, name in enumerate(["cat", "dog"]):
            files = sorted((photos / folder / name).iterdir())
            columns = {
                "image": [{"bytes": file.read_bytes(), "path": file.name} for file in files],
                "label": [1 - shard] * len(files),
            }
            write_table(tmp_path / "hub" / pattern.format(split, shard), columns, ["dog", "cat"])
    write(tmp_path / "hub/README.md", b"A card")
    write(tmp_path / "hub/banner.png", encoded(photo("banner")))

    ours, expected = (cached(root, cache).cached_dataset() for root in (tmp_path / "hub", photos))
    assert ours == expected
    assert np.array_equal(ours.train.load().pixels[RGB], expected.train.load().pixels[RGB])


@pytest.mark.parametrize(
    "labels",
    [[0, 1, -1, None], [0.0, 1.0, -1.0, np.nan], ["0", "1", "", None]],
    ids=["integers", "floats", "text"],
)
def test_null_and_minus_one_are_unlabelled(labels, tmp_path, cache):
    file = write_table(tmp_path / "all.parquet", {"image": images(40), "label": labels * 10})
    splits, _ = cached(file, cache).split()
    assert splits.classes == ["0", "1"] and (len(splits.selection), len(splits.test)) == (2, 2)
    assert [item.label is None for item in splits.train] == [False] * 16 + [True] * 20


def test_plain_bytes_without_labels_and_a_missing_image(tmp_path, cache):
    column = [each["bytes"] for each in images(20)] + [None]
    splits, skipped = cached(write_table(tmp_path / "x.parquet", {"jpg": column}), cache).split()
    assert len(splits.train) == 16 and skipped == [{"path": "x.parquet/20", "reason": "empty file"}]


def test_a_large_row_group_is_read_only_a_few_times(tmp_path, cache):
    for file in range(4):
        column = [f"{file} {row}".encode() for row in range(2000)]
        pq.write_table(pa.table({"image": column}), write(tmp_path / f"p/{file}.parquet", b""))
    read_group.cache_clear()
    items = in_reading_order(catalog_of(tmp_path / "p", cache).items)
    assert len({item.origin.read() for item in items}) == 8000
    assert read_group.cache_info().misses <= 16


def test_ambiguous_columns_must_be_chosen(tmp_path, cache):
    columns = {"image": images(20), "mask": images(20), "kind": ["a", "b"] * 10}
    file = write_table(tmp_path / "x.parquet", columns)
    with pytest.raises(InputError, match=r"image, mask.*data\.image_column"):
        catalog_of(file, cache)
    with pytest.raises(InputError, match="'knd' is not allowed"):
        catalog_of(file, cache, {"data.image_column": "image", "data.label_column": "knd"})
    chosen = cached(file, cache, {"data.image_column": "image", "data.label_column": "kind"})
    assert chosen.split()[0].classes == ["a", "b"]


def test_refusals(tmp_path, cache):
    def refused(source, message):
        with pytest.raises(InputError, match=message):
            catalog_of(source, cache)

    refused(write(tmp_path / "cut.parquet", b"PAR1"), "cannot be read as Parquet")
    refused(
        write_table(tmp_path / "text.parquet", {"text": ["a"]}),
        "no Parquet files with a column of encoded images",
    )
    refused(write_table(tmp_path / "l.parquet", {"image": images(1), "labels": [[1]]}), "one class")
    beyond = write_table(tmp_path / "b.parquet", {"image": images(1), "label": [2]}, ["a", "b"])
    refused(beyond, "label 2 is not one of its 2 classes")
    for size in ("160px", "320px"):
        write_table(tmp_path / "hub" / size / "train-0.parquet", {"image": images(1)})
    refused(tmp_path / "hub", r"several data sets \(160px, 320px\)")
