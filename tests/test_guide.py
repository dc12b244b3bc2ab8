"""Follows docs/extending.md in a copy of the project, and checks the docs' links."""

import json
import os
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from ssl_lib import load_encoder
from ssl_lib.errors import InputError
from tests.support.samples import ROOT

GUIDE = (ROOT / "docs/extending.md").read_text()
FILES = re.findall(r"this\sas\s`([\w/.]+)`:\n\n```\w+\n(.*?)```", GUIDE, re.S)
LINES = re.findall(r"line to `([\w/.]+)`[^\n]*\n[^\n]*\n\n?```diff\n (.*?\n)\+(.*?\n)```", GUIDE)
PARTS = ["convmixer", "uniformity", "posterize", "mean_colour", "rmsprop", "median"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    for name in "ssl_lib", "sweep", "tests", "docs":
        shutil.copytree(ROOT / name, root / name)
    shutil.copy(ROOT / "pyproject.toml", root)
    for name, content in FILES:
        (root / name).write_text(content)
    for name, before, line in LINES:
        (root / name).write_text((root / name).read_text().replace(before, before + line))
    assert [line.strip().partition("=")[0] for *_, line in LINES] == PARTS
    return root


def run(project, *arguments):
    environment = os.environ | {"PYTHONPATH": str(project)}
    command = [sys.executable, *arguments]
    ended = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


@pytest.mark.slow
def test_each_example_passes_the_suite_of_its_table(project):
    suites = [*re.findall(r"\| `([\w/]+/test_\w+\.py)`", GUIDE), "sweep/search/test_schedulers.py"]
    paths = [f"tests/{each}" for each in suites]
    output = run(project, "-m", "pytest", "-rp", "-k", " or ".join(PARTS), *paths)
    passed = [line for line in output.splitlines() if line.startswith("PASSED")]
    assert all(sum(part in line for line in passed) >= 2 for part in PARTS), output


@pytest.mark.drill
def test_the_examples_work_together_in_a_sweep(project):
    command_line = "-c", "from sweep.cli import app; app()"
    run(project, *command_line, "run", "parts.yaml", "--cache", "cache")
    run(project, *command_line, "export", "runs/parts", "--to", "exported")
    results = pd.read_parquet(project / "runs/parts/results.parquet")
    assert list(results.status) == ["completed"] * 2 and results.uniformity.is_unique
    summary = json.loads((project / "runs/parts/summary.json").read_text())
    assert summary["best"]["value"] == results.uniformity.min()
    assert summary["cache"]["mean_colour"]["computed"] == 64
    assert "timm" not in (project / "exported/README.md").read_text()
    with pytest.raises(InputError, match="convmixer is neither built in nor"):
        load_encoder(project / "exported")


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda x: x.name
)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings]


def test_the_architecture_page_names_what_is_really_there():
    page = (ROOT / "docs/architecture.md").read_text()
    for name, path in re.findall(r"`([\w.]+)` in \[`([\w/.]+)`\]", page):
        assert re.search(rf"(def|class) {name.rpartition('.')[2]}\b", (ROOT / path).read_text())
