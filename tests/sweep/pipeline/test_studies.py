"""Every study's space, shrunk, from its caches to its report."""

import json

import pandas as pd
import pytest

from ssl_lib.io.storage import Folder
from sweep.planning.request import Request
from sweep.report.published import published_tables
from sweep.report.stored import StoredSweep
from tests.support.downloads import write_timm
from tests.support.samples import TINY, sweep_here
from tests.sweep.report.test_published import STUDIES

SHRUNK = TINY | {"data.source": "scenes", "data.limit": 32, "depth.source": "scenes"}
SHRUNK |= {"train.epochs": 1, "eval.probe_epochs": 1, "eval.shots": None, "eval.severities": 3}
SHRUNK |= {"eval.corrupted_images": 4, "eval.corruptions": ["fog", "color_quant"]}
TUNING = {"transfer.steps": 1, "transfer.limit": 2, "transfer.size": 48, "transfer.batch_size": 2}
OWN = {
    "blur": {"eval.seeds": 1},
    "batch_size": {"ssl.options.queue_size": 1024},
    "transfer": TUNING,
}


def run(name, tmp_path, monkeypatch, more=None):
    monkeypatch.setenv("WANDB_MODE", "disabled")
    settings = SHRUNK | OWN.get(name, {}) | (more or {})
    if name == "batch_size":
        del settings["train.batch_size"]
    summary = sweep_here(Request(name, None, tmp_path / "out", tmp_path / "cache", settings))
    assert summary["status"] == "complete"
    (table,) = published_tables(StoredSweep(Folder(str(tmp_path / "out"))))
    assert table.title in (tmp_path / "out/report.html").read_text()
    assert "gets no verdict" in table.note
    return {name: verdict for name, verdict, *_ in table.rows}


@pytest.mark.slow
@pytest.mark.drill
@pytest.mark.parametrize("name", STUDIES)
def test_it_runs_to_a_report_with_no_verdict(name, tmp_path, monkeypatch, request):
    if name == "transfer":
        request.getfixturevalue("real_data")  # which says that downloads are allowed
    not_run = {"label_fraction": 3, "view_synthesizer": 2}.get(name, 0)
    verdicts = [*run(name, tmp_path, monkeypatch).values()]
    assert (verdicts.count("no result"), verdicts.count("no verdict")) == (
        not_run,
        len(verdicts) - not_run,
    )


def test_references_are_fine_tuned_too(tmp_path, monkeypatch):
    download = write_timm(tmp_path / "net", "resnet18", like_imagenet=True)
    described = json.loads((download / "config.json").read_text())
    (download / "config.json").write_text(
        json.dumps(described | {"model_args": {}})
    )  # as on the hub
    settings = {
        "references": f"{download}:32px",
        "augment.extra": "none",
        "eval.corruptions": "none",
    }
    settings |= {"transfer.detect": None, "transfer.instance": None}
    assert run("transfer", tmp_path, monkeypatch, settings)["Untrained"] == "no verdict"
    tuned = pd.read_parquet(tmp_path / "out/final.parquet").query("metric == 'miou'")
    assert {*tuned.trial} == {
        "0000",
        "baseline",
        "reference:untrained",
        f"reference:{download}:32px",
    }
    assert "ADE20K mIoU is not judged: ours is on" in (tmp_path / "out/report.md").read_text()
