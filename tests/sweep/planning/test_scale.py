"""Planning does each piece of work once, and says so while it lasts."""

import io
import re
import threading

import pytest
from rich.console import Console

from ssl_lib import InputError
from sweep import terminal
from sweep.planning.request import Request
from tests.support.counting import calls_of, images_hashed, splits_made
from tests.support.samples import TINY, as_options, invoke, sweep_here, write
from tests.support.scientific import tar

WITH_A_BASELINE = {"parameters": {"train.lr": {"values": [0.1]}}, "baseline": {"train.lr": 0.2}}
VARIANTS = b"""
parameters: {depth.channel: {values: [true, false]}}
config: {data.source: scenes, depth.source: scenes, data.limit: 24}
"""


@pytest.fixture
def dry_run(tmp_path):
    def run(data=None, space=b"parameters: {train.lr: {values: [0.1, 0.2]}}"):
        places = "--cache", tmp_path / "cache", "--out", tmp_path / "out"
        options = *places, *as_options(TINY), *(["--data", data] if data else [])
        result = invoke("run", write(tmp_path / "space.yaml", space), *options, "--dry-run")
        assert result.exit_code == 0, result.output
        assert not (tmp_path / "out").exists()
        return result.output

    return run


def test_a_dry_run_keeps_its_hashes(dry_run, photos, monkeypatch):
    hashed = images_hashed(monkeypatch)
    assert all("48 images" in dry_run(photos) for _ in range(2)) and len(hashed) == 48
    write(photos / "train/cat/0.png", (photos / "train/cat/1.png").read_bytes())
    dry_run(photos)
    assert len(hashed) == 49


def test_a_dry_run_says_that_it_cannot_keep_them(dry_run, photos, tmp_path, caplog):
    write(tmp_path / "cache/v1/hashes", b"a file in the folder's place, which stops even root")
    assert "48 images" in dry_run(photos) and caplog.text.count("were not saved") == 1


def test_variants_of_the_same_images_are_listed_and_split_once(dry_run, monkeypatch):
    listed, split = calls_of(monkeypatch, "ssl_lib.data.sources.annotate"), splits_made(monkeypatch)
    assert "72 images and 72 depth maps" in dry_run(space=VARIANTS)
    assert len(listed) == len(split) == 1


def test_a_whole_run_splits_once_and_indexes_each_shard_once(photos, tmp_path, monkeypatch):
    split, hashed = splits_made(monkeypatch), images_hashed(monkeypatch)
    reads = calls_of(monkeypatch, "ssl_lib.io.storage.Folder.read_table")
    settings = TINY | {"train.epochs": 1, "eval.seeds": 0, "eval.finalists": 1}
    request = Request(WITH_A_BASELINE, photos, tmp_path / "out", tmp_path / "cache", settings)
    assert sweep_here(request)["answer"]
    indexed = [(folder, name) for folder, name, *columns in reads if columns == [["key", "error"]]]
    assert len(split) == 1 and len(hashed) == 48 and 0 < len(indexed) == len(set(indexed))


def test_small_data_shows_no_progress(dry_run, photos, monkeypatch):
    monkeypatch.setattr("ssl_lib.io.progress.QUIET_SECONDS", 600)  # however busy this machine is
    assert not re.search("Listing|Hashing|Checking|Splitting", dry_run(photos))


def test_every_long_phase_is_logged(dry_run, photos, tmp_path, monkeypatch):
    monkeypatch.setattr("ssl_lib.io.progress.QUIET_SECONDS", 0)
    members = {str(x.relative_to(photos)): x.read_bytes() for x in photos.rglob("*.png")}
    output = " ".join((dry_run(photos) + dry_run(write(tmp_path / "a.tar", tar(members)))).split())
    for line in (
        "Checking 2 of 2 points of the grid",
        "Listing 48 files",
        "Hashing 48 of 48 files",
        "Splitting 48 images",
        "Hashing 48 files in archives",
    ):
        assert re.search(rf"{line}, 0:\d\d:\d\d in all", output)


@pytest.mark.parametrize("is_terminal", [False, True], ids=["log", "terminal"])
def test_a_phase_is_shown_while_it_lasts(is_terminal, monkeypatch):
    from ssl_lib.io.progress import Progress

    class Screen(io.StringIO):
        def write(self, text):
            if "3 of 4 [red]files" in text and "left" in text:
                is_shown.set()
            return super().write(text)

    is_shown = threading.Event()
    console = Console(file=Screen(), force_terminal=is_terminal, width=100, _environ={})
    monkeypatch.setattr(terminal, "console", console)
    monkeypatch.setattr("ssl_lib.io.progress.QUIET_SECONDS", 0)
    with Progress("Hashing", "[red]files", total=4, done=3):
        assert is_shown.wait(60)
    assert ("━" in console.file.getvalue()) == is_terminal


def test_an_error_stops_the_other_threads_of_its_phase():
    from ssl_lib.io.progress import Progress

    def work(number):
        while number:  # as one that is reading a very large archive
            progress.advance()
        raise InputError("the first is damaged")

    with pytest.raises(InputError, match="the first"), Progress("Hashing", "files") as progress:
        progress.map(work, range(3))
