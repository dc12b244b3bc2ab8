"""`clean` frees what is asked for, and never what a running sweep uses."""

import gc
import os
import subprocess
import sys
import threading

import pytest

from ssl_lib.caches.disk_cap import partial_of, unpacking
from ssl_lib.caches.rows import Rows
from ssl_lib.caches.shards import named_folders, open_cache
from ssl_lib.io.storage import Folder
from sweep.planning.request import Request
from sweep.records.cache_users import cleaning, using_cache
from sweep.search.search import Search
from tests.support.samples import SCENES, TINY, cached, invoke, sweep_here, write

SMALL = {"data.limit": 16}
USE = """
import sys
from ssl_lib.io.storage import Folder
from sweep.records.cache_users import using_cache
with using_cache(Folder(sys.argv[1]), Folder("/runs/other")):
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture(params=["disk", pytest.param("bucket", marks=pytest.mark.drill)])
def place(request, tmp_path):
    return tmp_path / "cache" if request.param == "disk" else request.getfixturevalue("bucket")


def clean(place, *names):
    return invoke("clean", "--cache", place, *names)


def files_in(folder):
    return {
        name: file.size
        for name, file in folder.entries(True).items()
        if file.is_file and not name.endswith(".lock")
    }


def test_it_lists_the_cache_and_frees_only_what_is_named(place):
    cache = open_cache(place)
    small = cached("scenes", cache, SCENES | SMALL)
    large = cached("scenes", cache, SMALL | {"data.image_size": 24})
    small.cached_dataset().unpack()
    gc.collect()
    before, name = files_in(cache), f"images/{large.images.shards.identity[:8]}"
    (line,) = (each for each in clean(place).output.splitlines() if name in each)
    size = sum(files_in(large.images.shards.folder).values())
    assert f"{size / 1e3:.0f} kB" in line and "size=24" in line

    for wrong in "imags", "images/zz", "../..", "":
        refused = clean(place, name, wrong)
        assert refused.exit_code == 2 and "Nothing was removed" in refused.output
    assert files_in(cache) == before

    assert f"Freed      {size / 1e3:.0f} kB" in clean(place, name).output
    assert files_in(cache) == {k: v for k, v in before.items() if not k.startswith(name)}
    clean(place, "depth")
    assert small.depth.missing(small.depth_items(small.items)) and not small.images.missing(
        small.items
    )
    assert "Removed    arrays" in clean(place, "all").output and files_in(cache) == {}


def test_a_running_sweep_keeps_what_it_uses(tmp_path, monkeypatch):
    cache, report, seen = open_cache(place := tmp_path / "cache"), Search.report, []
    old = cached("scenes", cache, SMALL | {"data.image_size": 24}).images.shards.folder
    named_folders.clear()  # as in a new process

    def clean_meanwhile(search, record, update):
        if not seen:
            seen.extend([files_in(cache), clean(place, "all").output, files_in(cache)])
        report(search, record, update)

    monkeypatch.setattr(Search, "report", clean_meanwhile)
    settings = TINY | SCENES | SMALL | {"data.source": "scenes", "eval.finalists": 0}
    space = {"parameters": {"train.lr": {"values": [0.1]}}}
    assert (
        sweep_here(Request(space, None, tmp_path / "out", place, settings))["status"] == "complete"
    )
    before, output, after = seen
    assert {name.split("/")[1] for name in before.keys() - after.keys()} == {old.name}
    assert f"which {tmp_path / 'out'} is using" in output


def test_a_killed_sweep_holds_nothing_and_an_open_array_stays(cache, tmp_path):
    dataset = cached("scenes", cache, SMALL).cached_dataset()
    dataset.unpack()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", USE, cache.path], **pipes) as sweep:
        sweep.stdout.readline()
        assert "Kept       arrays, which /runs/other" in clean(tmp_path / "cache", "arrays").output
        sweep.kill()

    reading = [Rows(array) for array in dataset.train.load().pixels.values()]
    gc.collect()
    assert "which is open" in clean(tmp_path / "cache", "arrays").output
    assert len(list(tmp_path.glob("cache/v1/arrays/*.npy"))) == len(reading) == 1
    assert not list(tmp_path.glob("cache/v1/.users/*"))


def test_it_leaves_what_is_not_the_caches_and_an_array_that_is_being_unpacked(cache, tmp_path):
    shards = cached("scenes", cache, SMALL).images.shards.folder
    theirs = [write(tmp_path / x, b"x") for x in ("cache/v1/train/cat/1.jpg", "away/thesis.tex")]
    os.symlink(tmp_path / "away", shards.path_of("link"))
    with unpacking(array := write(tmp_path / "cache/v1/arrays/a.npy", b"cut")):
        theirs.append(write(partial_of(array), b"begun"))
        assert clean(tmp_path / "cache", "all").exit_code == 0
    assert all(path.exists() for path in theirs) and shards.names() == ["link"]


def test_a_sweep_that_starts_during_a_cleaning_waits_for_it(cache):
    started = threading.Event()

    def start():
        with using_cache(cache, Folder("/runs/late")):
            started.set()

    with cleaning(cache):
        (thread := threading.Thread(target=start)).start()
        assert not started.wait(0.3)
    thread.join()
    assert started.is_set()
