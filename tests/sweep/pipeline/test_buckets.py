"""Data, caches and sweep folders on a real S3 server."""

import io
import os
import tempfile
import threading

import numpy as np
import pandas as pd
import pytest

from ssl_lib import InputError
from ssl_lib.caches.needs import needs
from ssl_lib.caches.shards import open_cache
from ssl_lib.data.inputs.rgb import RGB
from ssl_lib.errors import StorageError
from ssl_lib.io.addresses import connection, full_address
from ssl_lib.io.storage import Folder
from sweep.planning.request import Request
from sweep.records import lock
from tests.support.samples import (
    TINY,
    cached,
    catalog_of,
    encoded,
    fill,
    invoke,
    photo,
    sweep_here,
    write,
)


@pytest.mark.parametrize("typed", ["s3://b/a/c", "s3://b/a/c/", "S3://b/a/c", "s3://b//a/c"])
def test_addresses_as_people_type_them(typed):
    assert full_address(typed, "--out") == "s3://b/a/c"


def test_images_in_a_bucket_are_the_same_data_as_on_disk(bucket, photos, cache, tmp_path):
    for name in "train/é #1?/a b.png", "train/cat/.DS_Store", "__MACOSX/train/cat/0.png":
        write(photos / name, encoded(photo(name)))
    Folder(f"{bucket}/my photos").upload(photos)
    here = cached(photos, cache)
    there = cached(f"{bucket}/my photos/", open_cache(f"{bucket}/cache"))
    assert there.fingerprint == here.fingerprint and len(there.items) == 49
    ours, theirs = (each.cached_dataset().train.load() for each in (here, there))
    assert np.array_equal(ours.pixels[RGB], theirs.pixels[RGB]) and np.array_equal(
        ours.labels, theirs.labels
    )
    assert len(list(tmp_path.glob("node/ssl-sweep/v1/arrays/*.npy"))) == 1

    there.hashes.save()
    Folder(f"{bucket}/my photos/train/cat").write("0.png", encoded(photo("edited", (50, 50))))
    assert fill(needs([catalog_of(f"{bucket}/my photos", there.cache)], False)) == {"images": 1}


def test_a_file_that_is_being_replaced_is_read_whole(bucket):
    folder, versions = Folder(bucket), [bytes([n]) * (100 + n) for n in range(100)]
    folder.write("file", versions[0])
    writer = threading.Thread(target=lambda: [folder.write("file", each) for each in versions])
    writer.start()
    while writer.is_alive():
        assert folder.read("file") in versions


def test_parquet_in_a_bucket(bucket, cache, tmp_path):
    rows = [{"image": encoded(photo(n)), "label": n % 2} for n in range(30)]
    pd.DataFrame(rows).to_parquet(write(tmp_path / "set/train.parquet", b""), row_group_size=8)
    Folder(bucket).upload(tmp_path / "set")
    expected = cached(tmp_path / "set", cache).fingerprint
    for source in bucket, f"{bucket}/train.parquet":
        assert cached(source, open_cache(f"{bucket}-cache")).fingerprint == expected


def test_a_sweep_lives_in_the_storage_that_the_cluster_names(bucket, photos, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_SWEEP_STORAGE", bucket)
    monkeypatch.chdir(tmp_path)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    space = write(tmp_path / "two.yaml", b"parameters: {train.lr: {values: [0.1, 0.01]}}")
    settings = TINY | {"eval.seeds": 1, "eval.probe_epochs": 1, "train.epochs": 1}
    assert sweep_here(Request(space, photos, settings=settings))["status"] == "complete"

    out = Folder(f"{bucket}/runs/two")
    assert Folder(bucket).names() == ["cache", "runs"] and not (tmp_path / "runs").exists()
    assert len(pd.read_parquet(io.BytesIO(out.read("final.parquet")))) == 4 * 3  # two references
    assert sum(name.endswith(".wandb") for name in (out / "wandb").entries(True)) == 4
    assert not list(scratch.rglob("*.wandb"))
    out.delete("report.html")
    assert invoke("report", out).exit_code == invoke("evaluate", out, "--dry-run").exit_code == 0
    assert f"ssl-sweep train {out}/space.yaml" in out.read("report.html").decode()
    with pytest.raises(InputError, match=r"batch_size was 16 and is 8"):
        sweep_here(Request(space, photos, settings=settings | {"train.batch_size": 8}))
    results = out.read("results.csv")
    sweep_here(Request(space, photos, settings=settings | {"train.epochs": 2, "eval.finalists": 0}))
    assert out.read("earlier/1-epochs/results.csv") == results != out.read("results.csv")


def test_wrong_buckets_and_keys_are_refused(bucket, monkeypatch):
    def refusal(*options):
        result = invoke("run", "dropout", "--demo", "--dry-run", *options)
        assert result.exit_code == 2
        return result.output

    assert "--out: there is no bucket called absent" in refusal("--out", "s3://absent/x")
    assert f"{bucket}/nothing does not exist" in refusal("--data", f"{bucket}/nothing")
    assert "is inside" in refusal("--data", bucket, "--out", f"{bucket}/out")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    connection.cache_clear()
    assert "does not match the signature" in refusal("--cache", bucket)


def test_one_driver_at_a_time_and_a_dead_one_is_outwaited(bucket, monkeypatch):
    monkeypatch.setattr(lock, "HEARTBEAT_SECONDS", 0.1)
    out = Folder(bucket)
    with lock.exclusive_lock(out):
        with pytest.raises(InputError, match="another ssl-sweep"), lock.exclusive_lock(out):
            pass
        assert len((out / ".drivers").names()) == 1
    monkeypatch.setattr(lock, "TIMEOUT_SECONDS", 0.5)
    (out / ".drivers").write("dead", b"1")
    with lock.exclusive_lock(out):
        (name,) = (out / ".drivers").names()
    assert name != "dead" and not (out / ".drivers").names()


def test_a_driver_that_was_taken_for_dead_stops(bucket, monkeypatch):
    monkeypatch.setattr(lock, "HEARTBEAT_SECONDS", 0.1)
    monkeypatch.setattr(os, "_exit", lambda status: stopped.set())
    drivers, stopped = Folder(bucket) / ".drivers", threading.Event()
    with lock.exclusive_lock(Folder(bucket)):
        for _ in range(100):
            for name in drivers.names():
                drivers.delete(name)
            if stopped.wait(0.1):
                break
    assert stopped.is_set()


def test_a_short_outage_is_waited_out_and_a_long_one_damages_nothing(
    bucket, s3_server, photos, monkeypatch
):
    catalog = cached(photos, open_cache(bucket))
    shards, names = catalog.images.shards, catalog.images.shards.folder.names()
    s3_server.__exit__()
    try:
        with monkeypatch.context() as patch, pytest.raises(StorageError, match="storage failed"):
            patch.setattr(connection.__wrapped__, "__defaults__", (1,))
            connection.cache_clear()
            shards.read(names[-1], ["key"])
        connection.cache_clear()
    finally:
        (restart := threading.Timer(1, s3_server.__enter__)).start()
    assert len(shards.index()) == 48 and shards.folder.names() == names
    restart.join()
