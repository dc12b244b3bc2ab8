"""Image folders as people keep them, and the splits that are made of them."""

import os
import shutil
from collections import Counter

import numpy as np
import pytest

from ssl_lib import InputError
from tests.support.samples import cached, catalog_of, encoded, photo, write, write_photos


def split(root, cache, settings=None):
    return cached(root, cache, settings).split()[0]


def sizes(splits):
    return len(splits.train), len(splits.selection), len(splits.test)


def folders(items):
    return {item.name.split("/")[0] for item in items}


@pytest.mark.parametrize("held_out", ["val", "valid", "Validation", "TEST"])
def test_one_held_out_folder_is_the_test_split(held_out, tmp_path, cache):
    layout = {"Train/a": 30, "Train/b": 10, f"{held_out}/a": 3, f"{held_out}/b": 2}
    splits = split(write_photos(tmp_path / "p", layout), cache)
    assert sizes(splits) == (36, 4, 5) and folders(splits.test) == {held_out}
    assert Counter(item.label for item in splits.selection) == {"a": 3, "b": 1}


def test_val_selects_when_there_is_also_test(photos, cache):
    splits = split(write_photos(photos, {"test/cat": 3}), cache)
    assert sizes(splits) == (40, 8, 3)
    assert (folders(splits.selection), folders(splits.test)) == ({"val"}, {"test"})


def test_class_folders_alone_give_two_tenths(photos, cache):
    splits = split(photos / "train", cache)
    assert sizes(splits) == (32, 4, 4) and splits.classes == ["cat", "dog"]


def test_the_paper_protocol_selects_on_the_held_out_folder(photos, cache):
    splits = split(photos, cache, {"eval.protocol": "paper"})
    assert sizes(splits) == (40, 8, 0) and folders(splits.selection) == {"val"}
    with pytest.raises(InputError, match="there is neither"):
        split(photos / "train", cache, {"eval.protocol": "paper"})


def test_a_class_may_be_called_train(tmp_path, cache):
    root = write_photos(tmp_path / "p", {"bus": 10, "train": 10})
    assert split(root, cache).classes == ["bus", "train"]


def test_among_many_classes_some_may_sound_like_splits(tmp_path, cache):
    classes = ["a", "b", "bullet_train", "c", "test_tube"]
    assert split(write_photos(tmp_path / "p", dict.fromkeys(classes, 3)), cache).classes == classes


@pytest.mark.parametrize("folder", [".", "images"])
def test_a_flat_folder_has_no_classes(folder, tmp_path, cache):
    splits = split(write_photos(tmp_path / "p", {folder: 20}), cache)
    assert sizes(splits) == (16, 2, 2) and splits.classes == []


def test_unlabelled_images_are_only_pretrained_on_and_copies_are_left_out(photos, tmp_path, cache):
    chosen = split(photos, cache).selection
    more = write_photos(tmp_path / "more", {"x": 5, "val": 2})
    write_photos(photos, {"train": 3})
    shutil.copy(photos / "val/cat/0.png", more / "copy of test.png")
    shutil.copy(photos / chosen[0].name, more / "copy of selection.png")
    shutil.copy(photos / "val/dog/1.png", photos / "train/dog/leak.png")

    catalog = cached(photos, cache, {"data.unlabelled": more})
    splits, _ = catalog.split()
    assert sizes(splits) == (46, 4, 8) and splits.copies == 3 and splits.selection == chosen
    assert Counter(catalog.cached_dataset().train.labels) == {0: 18, 1: 18, -1: 10}


def test_held_out_images_without_labels_are_not_used(photos, cache):
    splits = split(write_photos(photos, {"test": 3}), cache)
    assert sizes(splits) == (36, 4, 8) and "test/0.png" in splits.notes[0]


def test_clutter_is_ignored(photos, cache):
    before = catalog_of(photos, cache).fingerprint
    write_photos(photos, {"train/.ipynb_checkpoints": 2, "train/cat/.ipynb_checkpoints": 1})
    write_photos(photos, {"__MACOSX/train/cat": 2, "train/__MACOSX": 1})
    for name in (
        "train/.DS_Store",
        "train/cat/._0.png",
        "train/notes/a.txt",
        "train/cat/Thumbs.db",
    ):
        write(photos / name, b"clutter")
    (photos / "train/empty").mkdir()
    (photos / "train/cat/loop").symlink_to(photos / "train")
    catalog = catalog_of(photos, cache)
    assert catalog.fingerprint == before
    assert catalog.notes == [
        "Files that are not read as images: 1 .txt.",
        "Links to folders that are read already: train/cat/loop.",
    ]


def test_a_class_missing_from_the_held_out_folder_shifts_no_label(photos, cache):
    write_photos(photos, {"train/ant": 10, "test/dog": 2})
    assert set(cached(photos, cache).cached_dataset().selection.labels) == {1, 2}


def test_odd_names_and_extensions(tmp_path, cache):
    root = write_photos(tmp_path / "p", {"train/=1+1 <b>": 10, "train/caf\u00e9": 10})
    write_photos(root, {"val/cafe\u0301": 2})  # as macOS spells it
    write(root / "train/caf\u00e9/really a png.JPEG", encoded(photo("a")))
    write(root / "train/caf\u00e9" / os.fsdecode(b"caf\xe9.WebP"), encoded(photo("b"), "WEBP"))
    splits = split(root, cache)
    assert splits.classes == ["=1+1 <b>", "caf\u00e9"] and sum(sizes(splits)) == 24


def test_unreadable_files_are_skipped_and_listed_up_to_a_share(photos, cache):
    write(photos / "train/cat/empty.jpg", b"")
    write(photos / "val/dog/cut.png", encoded(photo("cut"))[:99])
    (photos / "train/dog/gone.jpg").symlink_to("nowhere")
    splits, skipped = cached(photos, cache).split()
    assert sizes(splits) == (36, 4, 8)
    reasons = {each["path"]: each["reason"] for each in skipped}
    assert reasons.keys() == {"train/cat/empty.jpg", "val/dog/cut.png", "train/dog/gone.jpg"}
    assert reasons["train/cat/empty.jpg"] == "empty file"
    with pytest.raises(InputError, match=r"3 of 51 images cannot be read.*allows 5%"):
        cached(photos, cache, {"data.max_skipped": 0.05})


def test_the_limit_is_stratified_seeded_and_nested(tmp_path, cache):
    root = write_photos(tmp_path / "p", {"train/a": 60, "train/b": 20, "val/a": 5})

    def names(limit, seed=0):
        settings = {"data.limit": limit, "data.seed": seed}
        return {item.name for item in catalog_of(root, cache, settings).items}

    folders = Counter(name.rpartition("/")[0] for name in names(20))
    assert folders == {"train/a": 15, "train/b": 5, "val/a": 5}
    assert names(20) < names(40) and names(20) != names(20, seed=1)


@pytest.mark.parametrize("seed", range(8))
def test_no_content_is_in_two_splits(seed, tmp_path, cache):
    rng = np.random.default_rng(seed)
    held_out = [["val"], ["val", "test"], [], ["test"]][seed % 4]
    for index in range(120):
        content = rng.integers(90)  # so that many are copies
        folder = rng.choice(["train"] * 5 + held_out)
        write(tmp_path / f"p/{folder}/{content % 3}/{index}.png", encoded(photo(content)))
    splits = catalog_of(tmp_path / "p", cache).split()[0]
    keys = [{item.key for item in part} for part in (splits.train, splits.selection, splits.test)]
    assert all(keys) and len(set.union(*keys)) == sum(map(len, keys))
    assert sum(sizes(splits)) + splits.copies == 120


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({}, "does not exist"),
        ({".hidden": 3}, "holds no images"),
        ({"a": 1, "b": 1}, "Too few images"),
        ({"val/a": 3, "val/b": 3}, "no train/"),
        ({"train/a": 3, "val/a": 1, "valid/a": 1}, "both val/ and valid/"),
        ({"train/a": 3, "train/b": 3, "val/c": 1}, "no training image: c"),
        ({"training_set/a": 3, "test_set/a": 3}, "test_set, training_set look like splits"),
        ({"set2/train/a": 3, "set2/val/a": 3}, r"split folders inside \S*/set2\. Give"),
        ({"a/train": 3, "a/test": 3, "b/train": 3, "b/test": 3}, "SPLIT/CLASS/image"),
    ],
)
def test_refusals(layout, message, tmp_path, cache):
    with pytest.raises(InputError, match=message):
        split(write_photos(tmp_path / "p", layout), cache)


def test_settings_that_do_not_suit_the_folder_are_blamed(photos, cache):
    with pytest.raises(InputError, match=r"data\.limit is 2.* 3 classes"):
        catalog_of(write_photos(photos, {"train/ant": 3}), cache, {"data.limit": 2})
    with pytest.raises(InputError, match=r"data\.label_column is for Parquet"):
        catalog_of(photos, cache, {"data.label_column": "kind"})
