"""References, `compare`, and the answer."""

import json
import shutil
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image
from sklearn.neighbors import KNeighborsClassifier

from ssl_lib import load_encoder
from sweep.planning.request import Request
from tests.support.downloads import features_by_library, write_timm
from tests.support.samples import TINY, as_options, encoded, invoke, photo, sweep_here, write

SMALL = {k: v for k, v in TINY.items() if k.startswith(("data.", "model."))} | {"eval.knn_k": 1}


def write_tinted(root, test_classes=("red", "green", "blue")):
    """Three classes of unequal size, which differ a little in colour."""
    for split, names, sizes in (
        ("train", ("red", "green", "blue"), (30, 20, 10)),
        ("test", test_classes, (8, 8, 8)),
    ):
        for channel, (name, size) in enumerate(zip(names, sizes, strict=True)):
            for number in range(size):
                pixels = np.asarray(photo((split, channel, number))) // 2
                pixels[..., channel] += 60
                write(root / split / name / f"{number}.png", encoded(Image.fromarray(pixels)))
    return root


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("references")
    write_tinted(root / "photos")
    write_timm(root / "<b>net", "test_resnet")
    return root


def compare(root, out, *more, data="photos", status=0):
    places = "--data", root / data, "--out", out, "--cache", root / "cache"
    encoders = root / "<b>net", f"{root / '<b>net'}:16px"
    result = invoke("compare", *encoders, *places, *as_options(SMALL), *more)
    assert result.exit_code == status, result.output
    return result


def rows_of(file, **wanted):
    return [x for x in pq.read_table(file).to_pylist() if wanted.items() <= x.items()]


def summary_of(out):
    return json.loads((out / "summary.json").read_text())


def test_compare_scores_each_encoder_once_as_others_would_and_without_ray(
    root, tmp_path, monkeypatch
):
    monkeypatch.setitem(sys.modules, "ray", None)  # so that importing it fails
    corrupt = as_options({"eval.corruptions": "contrast", "eval.severities": 5})
    compare(root, out := tmp_path / "first", *corrupt)
    name, final = f"reference:{root / '<b>net'}", out / "final.parquet"
    trials = {name, f"{name}:16px", "reference:untrained", "reference:majority"}
    for benchmark in "clean", "c":
        assert {x["trial"] for x in rows_of(final, benchmark=benchmark)} == trials

    def embedded(split):
        rows = rows_of(out / "splits.parquet", split=split)
        images = [Image.open(root / "photos" / row["path"]) for row in rows]
        return features_by_library(root / "<b>net", images), [row["label"] for row in rows]

    neighbour = KNeighborsClassifier(1, metric="cosine").fit(*embedded("train"))
    predictions = rows_of(out / "predictions.parquet", trial=name)
    assert [x["knn"] for x in predictions] == [*neighbour.predict(embedded("test")[0])]
    for trial in trials:
        predictions = rows_of(out / "predictions.parquet", trial=trial)
        for metric, column in ("knn_top1", "knn"), ("top1", "linear"):
            (row,) = rows_of(final, trial=trial, metric=metric, benchmark="clean")
            assert row["value"] == np.mean([x[column] == x["label"] for x in predictions])
    assert {x["knn"] for x in rows_of(out / "predictions.parquet", trial="reference:majority")} == {
        "red"
    }

    page = (out / "report.html").read_text()
    assert "Accuracy against time" in page and "<b>net" not in page
    timed = json.loads((out / "finalists.json").read_text())["encoders"][name]
    parameters = sum(map(torch.numel, load_encoder(root / "<b>net").parameters()))
    assert (timed["parameters"], timed["size"]) == (parameters, 32) and timed["milliseconds"] > 0

    compare(root, tmp_path / "second", *corrupt, "--set", "eval.probe=sgd")
    assert summary_of(tmp_path / "second")["cache"]["features"]["computed"] == 0
    (out / "report.html").unlink()
    assert invoke("report", out).exit_code == 0 and (out / "report.html").read_text() == page


def test_the_test_split_chooses_nothing(root, tmp_path):
    write_tinted(root / "relabelled", test_classes=("blue", "red", "green"))
    compare(root, tmp_path / "a")
    compare(root, tmp_path / "b", data="relabelled")
    first, second = (summary_of(tmp_path / name)["answer"] for name in "ab")
    assert (first["use"], first["versus"]) == (second["use"], second["versus"])
    tested = [rows_of(tmp_path / x / "final.parquet", trial=first["use"])[0]["value"] for x in "ab"]
    assert tested[0] > 0.6 > tested[1]


def test_a_sweep_that_loses_says_so_and_exports_the_reference(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # workers know the weights by another name, as they do a hub's
    student = "./" + write_timm(tmp_path / "student", "test_resnet").name
    blind = write(tmp_path / "blind.py", BLIND.encode())
    settings = SMALL | {"ssl.method": f"{blind}:Blind", "model.init": student, "train.epochs": 1}
    settings |= {"references": [root / "<b>net"], "eval.seeds": 2, "model.backbone": "test_resnet"}
    space, out = write(tmp_path / "space.yaml", b"run_cap: 1"), tmp_path / "out"
    summary = sweep_here(Request(space, root / "photos", out, root / "cache", settings))

    start, answer = f"reference:{student}:16px", summary["answer"]
    figures = {}
    for row in rows_of(out / "final.parquet", metric="knn_top1"):
        figures.setdefault(row["trial"], []).append(row["value"])
    assert {"0000", start, "reference:untrained", "reference:majority"} < figures.keys()
    assert (answer["verdict"], answer["use"]) == ("worse", answer["versus"])
    assert answer["gain"] == pytest.approx(np.mean(figures["0000"]) - figures[answer["versus"]][0])
    assert answer["low"] < answer["gain"] < answer["high"] < 0
    assert answer["headline"].startswith("Trial 0000 is no better than the majority class")
    assert "So training has done harm" in " ".join(answer["findings"])

    shutil.rmtree(root / "cache")
    assert "has not beaten" in invoke("export", out, "--to", tmp_path / "answer").output
    assert "did not train it" in (tmp_path / "answer/README.md").read_text()
    assert invoke("export", out, "--to", tmp_path / "start", "--trial", start).exit_code == 0
    view = torch.randn(2, 3, 16, 16)
    torch.testing.assert_close(load_encoder(tmp_path / "start")(view), load_encoder(student)(view))


BLIND = """
import torch
from ssl_lib import Method

class Blind(Method):
    '''Leaves the backbone seeing grey edges, and no colour.'''

    def __init__(self, backbone, width, options):
        super().__init__()
        self.backbone = backbone

    def forward(self, batch):
        return self.backbone(batch.keys[0]).mean() * 0

    def after_step(self, progress):
        stem = self.backbone.get_parameter(f"{self.backbone.stem}.weight")
        edges = torch.randn(stem[:, :1].shape, generator=torch.Generator().manual_seed(0))
        stem.copy_(100 * (edges - edges.mean(dim=(2, 3), keepdim=True)))
"""


@pytest.mark.parametrize(
    ("more", "data", "message"),
    [
        (["nowhere.safetensors"], "photos", "nowhere.safetensors does not exist"),
        (["--set", "transfer.detect=scenes"], "photos", "compare fine-tunes nothing"),
        ([], "photos/train/red", "Comparing encoders needs labels"),
    ],
)
def test_what_cannot_be_compared_is_refused_first(more, data, message, root, tmp_path):
    assert message in compare(root, tmp_path / "out", *more, data=data, status=2).stderr
    assert not (tmp_path / "out").exists()
