"""`make gpu-check` and its kit. docs/gpu.md says how to rehearse the whole of it."""

import json
import subprocess
import sys
import zipfile

import pytest
import torch

from benchmarks.gpu_check import kit
from tests.support.samples import ROOT

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="it would use the GPU")


def check(*arguments):
    command = [sys.executable, "-m", "benchmarks.gpu_check", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_without_a_gpu_it_is_refused(tmp_path):
    ended = check("--out", tmp_path, "--kit", tmp_path)
    assert ended.returncode == 2 and "finds no GPU" in ended.stderr


def test_the_recipe_trains_on_the_kits_photos_or_says_that_it_lacks_them(photos, tmp_path):
    arguments = "recipe", "--rehearse", "--out", tmp_path / "out", "--kit", tmp_path
    assert check(*arguments).returncode == 1
    assert "make gpu-kit" in json.loads((tmp_path / "out/recipe.json").read_text())["error"]

    kit.write_photos(photos, sorted(photos.glob("*/*/*")), tmp_path / "photos.zip", 10**6)
    assert check(*arguments).returncode == 0
    figures = json.loads((tmp_path / "out/recipe.json").read_text())["figures"]
    medians = {each.get("name"): each.get("median") for each in figures}
    assert (medians["held-out images"], medians["epochs done, compiled"]) == (8, 4)


def test_the_kits_photos_are_as_good_as_fits(photos, tmp_path):
    files, archive = sorted(photos.glob("*/*/*")), tmp_path / "photos.zip"
    assert kit.write_photos(photos, files, archive, 10**6) == 95
    room = archive.stat().st_size * 0.9
    assert kit.write_photos(photos, files, archive, room) < 95 and archive.stat().st_size <= room
    assert len(zipfile.ZipFile(archive).namelist()) == 48
    with pytest.raises(SystemExit, match="do not fit"):
        kit.write_photos(photos, files, archive, 1000)
