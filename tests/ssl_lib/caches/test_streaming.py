"""Rows that are streamed from the shards, against the same rows unpacked."""

import io
import multiprocessing
import os
import queue
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tifffile
import torch

from ssl_lib.caches import disk_cap, spans
from ssl_lib.caches.arrays import CachedRows
from ssl_lib.caches.corruption_catalog import for_tuning
from ssl_lib.caches.rows import Rows
from ssl_lib.caches.shards import Shards, arrays_folder, open_cache
from ssl_lib.caches.streams import StreamedArray
from ssl_lib.errors import LostShard, StorageError
from ssl_lib.io import checkpoint
from tests.support.samples import SCENES, cached, figures, fill, trial_of, write

STREAMED = {"data.max_unpacked_gb": 0}
RECORD = np.dtype([("blob", "u1", 3000), ("values", "f4", 700)])
COLUMNS = {"blob": pa.binary(), "values": spans.FLOATS}
VALUES = np.random.default_rng(0).integers(0, 256, (60, 3000), dtype="u1")
ORDER = np.random.default_rng(1).permutation(60)


def convert(row):
    return np.frombuffer(row["blob"], "u1"), row["values"]


def rows_in(cache, shards=4):
    """Sixty rows of VALUES, whose keys are in another order than the shards."""
    store = Shards(cache, "test", {}, COLUMNS)
    for part in np.array_split(ORDER, shards):
        rows = [{"key": f"{n}", "blob": bytes(VALUES[n]), "values": VALUES[n, :700]} for n in part]
        store.publish([{"key": f"unreadable {part[0]}", "error": "no image"}, *rows])
    return CachedRows(store, [f"{n}" for n in range(60)])


def check(records):
    wanted = np.array([*ORDER[::-1], 7, 7])
    assert np.array_equal(Rows(records["blob"]).read(wanted), VALUES[wanted])
    assert np.array_equal(Rows(records["values"]).read(wanted), VALUES[wanted, :700])


def shard_names(rows):
    return [name for name in rows.shards.folder.names() if name.endswith(".parquet")]


def unpacked(cache):
    return sorted(Path(arrays_folder(cache).path).glob("*.npy*"))


@pytest.fixture(params=["on a disk", pytest.param("in a bucket", marks=pytest.mark.slow)])
def anywhere(request, cache):
    if request.param == "on a disk":
        return cache
    return open_cache(f"{request.getfixturevalue('bucket')}/streamed")


def test_a_shard_is_ordinary_parquet_whose_spans_hold_its_values():
    rng = np.random.default_rng(0)  # both columns take several pages
    blobs = [
        None,
        b"",
        b"same",
        b"same",
        *(rng.bytes(size) for size in rng.integers(9000, size=2996)),
    ]
    values = [None, *rng.random((2999, 333), "f4")]
    table = pa.table({"key": ["k"] * 3000, "blob": blobs, "values": pa.array(values, spans.FLOATS)})
    content = spans.to_parquet(table)
    assert pq.read_table(io.BytesIO(content), page_checksum_verification=True).equals(table)
    found = spans.read_spans(pq.read_metadata(io.BytesIO(content)), [*COLUMNS])
    for name, expected in ("blob", blobs), ("values", values):
        read = [content[start : start + size] for start, size, _ in found[name].tolist()]
        assert read == [b"" if each is None else bytes(each) for each in expected]


def test_streaming_writes_nothing(anywhere):
    rows = rows_in(anywhere)
    before = rows.shards.folder.entries(recursive=True).keys()
    check(rows.unpack(RECORD, convert, cap=0))
    assert rows.shards.folder.entries(recursive=True).keys() == before
    assert not rows.path(RECORD).exists()


def test_an_earlier_releases_shards_are_copied_once_if_they_are_needed(anywhere, caplog):
    rows = rows_in(anywhere)
    folder, copies = rows.shards.folder, rows.shards.folder / "_streamed"
    for name in shard_names(rows):
        folder.write_table(name, folder.read_table(name).replace_schema_metadata())
    before = {name: folder.read(name) for name in shard_names(rows)}
    replace(rows, keys=["7"]).stream(RECORD, convert)
    assert len(copies.names()) == 1
    for _ in range(2):
        check(rows.stream(RECORD, convert))
    assert len(copies.names()) == 4 and caplog.text.count("are being copied once") == 2
    assert before == {name: folder.read(name) for name in shard_names(rows)}

    streamed, name = rows.stream(RECORD, convert), copies.names()[0]
    copies.write(name, bytes(len(copies.read(name))))
    check(streamed)
    copies.write(name, b"cut")
    check(rows.stream(RECORD, convert))


@pytest.mark.parametrize("when", ["before", "meanwhile"])
@pytest.mark.parametrize("damage", ["a bit", "cut", "deleted"])
def test_a_damaged_shard_is_lost_and_set_aside(anywhere, damage, when):
    rows = rows_in(anywhere)
    folder, name = rows.shards.folder, shard_names(rows)[1]
    if when == "meanwhile":
        streamed = rows.stream(RECORD, convert)
        streamed.read(np.arange(60))
    content = bytearray(folder.read(name))
    content[20_000] ^= 1
    folder.write(name, bytes(content[:20_000] if damage == "cut" else content))
    if damage == "deleted":
        folder.delete(name)
    with pytest.raises(LostShard, match="has lost 15 of its images"):
        check(streamed if when == "meanwhile" else rows.stream(RECORD, convert))
    assert not folder.has(name) and len(rows.shards.index()) == 48
    check(rows_in(anywhere).stream(RECORD, convert))


def test_all_who_share_a_disk_stay_within_the_cap_together(cache):
    rows, cap = rows_in(cache), 2.5 * 60 * RECORD.itemsize
    turns = [replace(rows, keys=rows.keys[n:] + rows.keys[:n]) for n in range(6)]
    with ThreadPoolExecutor(6) as pool:
        arrays = list(pool.map(lambda each: each.unpack(RECORD, convert, cap), turns))
    assert sum(isinstance(each, StreamedArray) for each in arrays) == 4
    assert len(unpacked(cache)) == 2 and sum(x.stat().st_size for x in unpacked(cache)) <= cap
    for n, records in enumerate(arrays):
        assert np.array_equal(Rows(records["blob"]).read(np.arange(60)), np.roll(VALUES, -n, 0))


def test_a_killed_process_gives_up_its_share_of_the_disk(cache):
    rows = rows_in(cache)
    die = lambda row: os.kill(os.getpid(), signal.SIGKILL)  # noqa: E731
    other = replace(rows, keys=rows.keys[::-1])
    process = multiprocessing.get_context("fork").Process(
        target=other.unpack, args=(RECORD, die, 1e9)
    )
    process.start()
    process.join()
    assert [each.suffix for each in unpacked(cache)] == [".partial"]
    check(rows.unpack(RECORD, convert, 1.5 * 60 * RECORD.itemsize))
    assert unpacked(cache) == [rows.path(RECORD)]


def test_an_array_larger_than_the_disk_is_refused_before_it_is_written(cache):
    rows, petabyte = rows_in(cache), np.dtype([("blob", "u1", 2**30)])
    many = replace(rows, keys=rows.keys * 20_000)
    with pytest.raises(StorageError, match=r"1288490\.2 GB .* GB free.*data\.max_unpacked_gb"):
        many.unpack(petabyte, convert, disk_cap.UNCAPPED)
    assert isinstance(many.unpack(petabyte, convert, 1e18), StreamedArray) and not unpacked(cache)


def same_pixels(streamed, resident):
    assert streamed.pixels.keys() == resident.pixels.keys()
    everything = np.arange(len(resident.labels))
    for each, array in streamed.pixels.items():
        assert isinstance(array, StreamedArray) and array.dtype == resident.pixels[each].dtype
        assert np.array_equal(array.read(everything), resident.pixels[each])
    assert np.array_equal(streamed.aspects, resident.aspects)


def test_sixteen_bit_bands_stream(tmp_path, cache):
    rng = np.random.default_rng(0)
    for n in range(20):
        bands = rng.integers(0, 60_000, (5, 24 + n, 24), dtype="u2")
        path = write(tmp_path / f"bands/{n}.tif", b"")
        tifffile.imwrite(path, bands, photometric="minisblack", planarconfig="separate")
    images = cached(tmp_path / "bands", cache, {"data.bands": "all"}).cached_dataset().train
    same_pixels(images.load(0), images.load())


def test_corrupted_images_stream_with_their_originals_depth(cache):
    catalog = cached("scenes", cache, SCENES | {"data.limit": 12})
    fill(for_tuning(catalog).needs())
    images = for_tuning(catalog).images()[0]
    streamed = [images.load(0, shared=shared) for shared in (False, True)]
    assert not unpacked(cache)
    for each in streamed:
        same_pixels(each, images.load())


@pytest.mark.parametrize(
    "settings",
    [
        {"views.mode": "cached", "views.count": 3, "views.planes": 2},
        {"views.mode": "online", "views.planes": 2},
        {"ssl.method": "distill", "depth.channel": False},
    ],
    ids=["cached views", "online views", "a teacher"],
)
def test_a_streamed_trial_resumes_to_the_resident_weights(settings, cache, tmp_path, device):
    def trial(name, more):
        return trial_of("scenes", cache, tmp_path / name, SCENES | settings | more, device)

    next(trial("streamed", STREAMED).run())
    list((streamed := trial("streamed", STREAMED)).run())
    assert not unpacked(cache)
    list((resident := trial("resident", {})).run())
    assert figures(streamed) == figures(resident) and unpacked(cache)
    weights = [checkpoint.load(each.folder, "last.safetensors")[0] for each in (streamed, resident)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_a_loader_that_is_closed_early_leaves_no_thread(cache, tmp_path):
    trial, before = trial_of("scenes", cache, tmp_path, SCENES | STREAMED), threading.enumerate()
    steps = trial.loader.load(np.tile(trial.schedule.batches(1), (9, 1)), 0)
    next(steps)
    assert set(threading.enumerate()) > set(before)
    steps.close()
    assert set(threading.enumerate()) <= set(before)


def test_waiting_for_anothers_unpacking_is_progress_only_while_that_writes(cache, monkeypatch):
    path, beats = rows_in(cache).path(RECORD), queue.SimpleQueue()
    monkeypatch.setattr(disk_cap, "beat", lambda: beats.put(None))
    monkeypatch.setattr(disk_cap, "POLL_SECONDS", 0.01)

    def wait():
        with disk_cap.unpacking(path):
            pass

    with ThreadPoolExecutor(1) as pool, disk_cap.unpacking(path):
        pool.submit(wait)
        beats.get(timeout=30)
        with pytest.raises(queue.Empty):
            beats.get(timeout=0.3)
        disk_cap.partial_of(path).touch()
        beats.get(timeout=30)
