"""Transfer in an installation that lacks the `transfer` extra."""

import subprocess
import sys

import pytest

from tests.ssl_lib.transfer.test_transfer import encoder, transfer  # noqa: F401
from tests.support.annotated import WRITERS
from tests.support.samples import ROOT, TINY, as_options, invoke

OPTIONAL = "faster_coco_eval", "cityscapesscripts", "torchmetrics"
REMEDY = "pip install 'faster-coco-eval>=1.8,<2'"


@pytest.fixture(autouse=True)
def plain_install(monkeypatch):
    for name in OPTIONAL:
        monkeypatch.setitem(sys.modules, name, None)


def test_all_of_transfer_can_be_imported():
    hide = f"import sys; sys.modules.update(dict.fromkeys({OPTIONAL}))"
    command = [sys.executable, "-c", f"{hide}; import ssl_lib.transfer.finetune"]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


@pytest.mark.parametrize(("kind", "task"), [("coco", "detect"), ("coco", "instance")])
def test_the_command_says_what_to_install_before_it_trains(kind, task, encoder, tmp_path):  # noqa: F811
    result = transfer(encoder, task, WRITERS[kind](tmp_path), tmp_path / "out")
    assert result.exit_code == 2 and result.stderr.count("\n") == 1 and REMEDY in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_sweep_says_so_before_it_fills_a_cache(photos, tmp_path):
    settings = TINY | {"transfer.detect": "scenes", "eval.seeds": 1}
    space = tmp_path / "space.yaml"
    space.write_text("parameters: {train.lr: {values: [0.1, 0.2]}}")
    places = "--data", photos, "--cache", tmp_path / "cache", "--out", tmp_path / "out"
    result = invoke("run", space, *places, *as_options(settings))
    assert result.exit_code == 2 and REMEDY in result.stderr
    assert not list(tmp_path.glob("cache/**/images/**/*.parquet"))


@pytest.mark.parametrize(("kind", "task"), [("voc", "detect"), ("cityscapes", "semantic")])
def test_what_needs_no_extra_runs(kind, task, encoder, tmp_path):  # noqa: F811
    data = WRITERS[kind](tmp_path)
    result = transfer(encoder, task, data, tmp_path / "out", steps=1, regions=8)
    assert result.exit_code == 0 and "Figures" in result.stdout
