"""`doctor` on a sound machine, and on one with several things wrong."""

import os
import subprocess
import sys

import pytest

from sweep.cluster.health import attempted, packages
from tests.support.samples import write

BROKEN = b"raise RuntimeError('operator torchvision::nms does not exist')"


def test_a_package_that_is_too_old_is_named(tmp_path, monkeypatch):
    assert [finding.level for finding in attempted(packages)] == ["OK"]
    write(tmp_path / "optuna-3.0.dist-info/METADATA", b"Name: optuna\nVersion: 3.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    (finding,) = attempted(packages)
    assert finding.level == "Problem" and "optuna" in finding.text and "found: 3.0" in finding.text


@pytest.mark.slow
def test_doctor_names_each_fault_and_checks_the_rest_all_the_same(tmp_path):
    write(tmp_path / "torchvision.py", BROKEN)
    places = "--cache", write(tmp_path / "file", b""), "--out", tmp_path / "new/runs"
    found = subprocess.run(
        [sys.executable, "-c", "from sweep.cli import app; app()", "doctor", *places],
        env=os.environ | {"WANDB_MODE": "ofline"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    problems = [line for line in found.stdout.splitlines() if line.startswith("Problem")]
    causes = "torchvision::nms", "is a file, not a folder", "WANDB_MODE is 'ofline'"
    assert all(x in line for x, line in zip(causes, problems, strict=True)), found.stdout
    assert found.returncode == 1 and "An embedded Ray starts" in found.stdout
    assert {path.name for path in tmp_path.iterdir()} <= {"torchvision.py", "file", "__pycache__"}
