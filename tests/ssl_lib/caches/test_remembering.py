"""What is read once and remembered: files' hashes, and the keys in the caches' shards."""

import os
import pickle
import threading
import time

import pandas as pd
import pytest

from ssl_lib.data.files import files_below, suffix_of
from ssl_lib.io.digests import digest, digest_of_rows, seeded_digest
from ssl_lib.io.storage import Folder
from tests.support.counting import calls_of, images_hashed
from tests.support.samples import cached, catalog_of, encoded, photo, write, write_photos


def parquet_files(folder, files=4, rows=10):
    for file in range(files):
        images = [encoded(photo((file, row))) for row in range(rows)]
        path = write(folder / f"part-{file}.parquet", b"")
        pd.DataFrame({"image": images}).to_parquet(path, row_group_size=2)
    return folder


def test_an_interrupted_hashing_keeps_what_it_did(photos, cache, monkeypatch):
    def interrupt(calls):
        if len(calls) >= 30:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        images_hashed(patch, interrupt)
        catalog_of(photos, cache)
    hashed = images_hashed(monkeypatch)
    assert len(catalog_of(photos, cache).items) == 48 and 0 < len(hashed) < 48 - 10


def test_a_long_hashing_saves_as_it_goes_in_case_it_is_killed(photos, cache, monkeypatch):
    monkeypatch.setattr("ssl_lib.io.hashes.SAVE_SECONDS", 0)
    was_saved = []
    images_hashed(monkeypatch, lambda _: was_saved.append(bool((cache / "hashes").names())))
    catalog_of(photos, cache)
    assert was_saved[0] is False and any(was_saved)


@pytest.mark.parametrize("damage", [b"", b'{"image:/a": [[1, 2', b"\xff\x00", b"[]", b'{"a": 1}'])
def test_damaged_hashes_are_made_again(damage, photos, cache, monkeypatch, caplog):
    (before := catalog_of(photos, cache)).hashes.save()
    (name,) = (cache / "hashes").names()
    (cache / "hashes").write(name, damage)
    assert catalog_of(photos, cache).fingerprint == before.fingerprint
    assert caplog.text.count("is being made again") == 1
    hashed = images_hashed(monkeypatch)
    assert catalog_of(photos, cache).fingerprint == before.fingerprint and not hashed


def test_two_commands_keep_each_others_hashes(photos, cache, monkeypatch):
    first = catalog_of(photos, cache, {"data.limit": 6})
    catalog_of(photos, cache).hashes.save()
    first.hashes.remember("something", 1, lambda: 2)
    first.hashes.save()
    hashed = images_hashed(monkeypatch)
    assert catalog_of(photos, cache).hashes.remember("something", 1, list) == 2 and not hashed


@pytest.mark.parametrize("is_parquet", [False, True], ids=["files", "parquet"])
def test_slow_files_are_read_concurrently(is_parquet, photos, tmp_path, cache, monkeypatch):
    threads = set()

    def wait(_):
        threads.add(threading.get_ident())
        time.sleep(0.005)

    source = parquet_files(tmp_path / "set") if is_parquet else photos
    hashed = images_hashed(monkeypatch, wait)
    assert len(catalog_of(source, cache).items) == len(hashed) and len(threads) > 1


def test_a_shard_is_indexed_once_and_again_if_it_is_replaced(photos, cache, monkeypatch):
    catalog = catalog_of(photos, cache)
    stage, items, size = catalog.images, catalog.items, len(pickle.dumps(catalog.images))
    reads = calls_of(monkeypatch, "ssl_lib.io.storage.Folder.read_table")
    for start in 0, 16, 32:
        stage.build(items[start : start + 16])
        assert stage.missing(items) == items[start + 16 :] and not stage.errors()
        catalog.split()
    assert len(reads) == 3 and len(pickle.dumps(stage)) == size  # no index goes to the workers

    lost, cut = (stage.shards.places()[items[start].key] for start in (0, 16))
    stage.shards.folder.delete(lost)
    assert stage.missing(items) == items[:16]
    stage.shards.folder.write(cut, stage.shards.folder.read(cut)[:-9])
    assert stage.missing(items) == items[:32]


def test_the_split_follows_what_the_cache_finds_unreadable(photos, cache):
    write(photos / "train/cat/cut.png", encoded(photo("cut"))[:100])
    catalog = catalog_of(photos, cache)
    before, skipped = catalog.split()
    assert not skipped and len(before.images(with_test=True)) == 49
    cached(photos, cache)
    after, (skipped,) = catalog.split()
    assert skipped["path"] == "train/cat/cut.png" and len(after.images(with_test=True)) == 48


@pytest.mark.slow
@pytest.mark.parametrize("most_prefixes", [2000, 10])
def test_a_bucket_is_listed_by_prefix_with_the_same_result(
    most_prefixes, bucket, tmp_path, monkeypatch
):
    monkeypatch.setattr("ssl_lib.data.files.MOST_PREFIXES", most_prefixes)
    layout = {f"train/{n}{'/deep/er' * (n % 2)}": 1 for n in range(17)} | {".": 1, "val/é #": 1}
    Folder(bucket).upload(photos := write_photos(tmp_path / "photos", layout | {"val/.hidden": 1}))
    listings = calls_of(monkeypatch, "ssl_lib.io.storage.Folder.entries")
    assert [*files_below(bucket).files] == [*files_below(str(photos)).files]
    assert len(listings) == (1 + 2 + 18 if most_prefixes > 18 else 1 + 2 + 2)


@pytest.mark.parametrize(
    "text", ["", "a.JPG", "a.b/c", "a/.b", "..c", ".a.b", "a.", "a..b", 'é"\\\n\udcff😀.Png']
)
def test_the_fast_paths_equal_the_plain_ones(text):
    assert seeded_digest(7, text) == digest(7, text)
    assert suffix_of(text) == os.path.splitext(text)[1].lower()


@pytest.mark.parametrize("count", [0, 1, 4096, 9000])
def test_a_digest_in_parts_equals_the_whole_one(count):
    rows = [("é", number) for number in range(count)]
    assert digest_of_rows(rows) == digest(rows)
    assert digest_of_rows(rows, None, [("a", "b")]) == digest(rows, None, [("a", "b")])
