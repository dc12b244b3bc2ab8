"""The answer and the pictures of a real sweep, on unequal classes."""

import contextlib
import html
import io
import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import accuracy_score, balanced_accuracy_score, confusion_matrix, recall_score

from ssl_lib.io.storage import Folder
from sweep.planning.request import Request
from sweep.report.formats import as_markdown
from sweep.report.page import Report
from tests.support.samples import TINY, encoded, invoke, photo, sweep_here, write
from tests.support.wandb_files import offline_runs

SIZES = {"common": 60, "<b>some": 24, "rare": 12}
SPACE = {
    "name": "unequal",
    "method": "grid",
    "parameters": {"depth.channel": {"values": (False,)}, "train.lr": {"values": np.array([0.1])}},
    "config": {"eval": {"seeds": 2, "shots": [1, 3]}},
}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    root = tmp_path_factory.mktemp("unequal")
    for channel, (name, size) in enumerate(SIZES.items()):
        for number in range(size):
            pixels = np.asarray(photo((name, number))) // 2
            pixels[..., channel] += 12
            write(root / "photos" / name / f"{number}.png", encoded(Image.fromarray(pixels)))
    settings = TINY | {"data.test_fraction": 0.3}
    request = Request(SPACE, root / "photos", root / "out", root / "cache", settings)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        summary = sweep_here(request)
    words = " ".join(printed.getvalue().split())
    return SimpleNamespace(out=root / "out", request=request, summary=summary, printed=words)


def part_of(out, title):
    return next(part for part in Report(Folder(str(out))).parts if part.title == title)


def test_every_figure_is_scikit_learns_of_the_stored_predictions(swept):
    final, predictions = (
        pd.read_parquet(swept.out / f"{name}.parquet").fillna({"seed": -1})
        for name in ("final", "predictions")
    )
    by_encoder = dict([*predictions.groupby(["trial", "seed"])])
    assert set(final.metric) == {"knn_top1", "knn_balanced", "top1", "balanced"}
    assert len(final) == 4 * len(by_encoder) == 16
    for row in final.itertuples():
        own = by_encoder[row.trial, row.seed]
        score = balanced_accuracy_score if "balanced" in row.metric else accuracy_score
        guesses = own.knn if "knn" in row.metric else own.linear
        assert row.value == pytest.approx(score(own.label, guesses))


def test_so_are_the_recalls_and_the_confusion_matrix(swept):
    own = pd.read_parquet(swept.out / "predictions.parquet").query("trial == '0000'")
    rows = part_of(swept.out, "Recall of each class").rows
    recalls = recall_score(own.label, own.knn, average=None)
    assert [row[0] for row in rows] == sorted(SIZES)
    assert [float(row[2]) for row in rows] == pytest.approx(100 * recalls, abs=0.05)
    shown = part_of(swept.out, "Confusion matrix").figure["data"][0]["z"]
    expected = confusion_matrix(own.label, own.knn, normalize="true")
    np.testing.assert_allclose(shown, 100 * expected, atol=0.5)


def test_the_answer_is_the_same_everywhere(swept, tmp_path):
    answer = swept.summary["answer"]
    assert answer["headline"].startswith("Trial 0000 is no better than the majority class")
    assert json.loads((swept.out / "summary.json").read_text())["answer"] == answer
    assert invoke("export", swept.out, "--to", tmp_path).exit_code == 0
    page = html.unescape((swept.out / "report.html").read_text().split("<h2>")[0])
    for text in answer["headline"], *answer["findings"]:
        assert text in page and text in swept.printed
        for file in swept.out / "report.md", tmp_path / "README.md":
            assert as_markdown(text) in file.read_text()


def test_every_curve_starts_at_epoch_0_with_the_untrained_network(swept):
    history = pd.read_parquet(swept.out / "history.parquet")
    assert history.epoch.tolist() == [0, 1, 2] and history.loss.isna().tolist() == [1, 0, 0]
    references = json.loads((swept.out / "finalists.json").read_text())["references"]
    untrained = next(each for each in references if each["kind"] == "untrained")
    assert history.knn_top1[0] == pytest.approx(untrained["selection"]["knn_top1"])
    assert part_of(swept.out, "Learning curves").figure["data"][0]["x"][0] == 0
    runs = [run for run in offline_runs(swept.out) if not run.name.endswith("report")]
    assert [run.history[0]["epoch"] for run in runs] == [0, 0, 0]


def test_the_plan_warns_of_unequal_classes_unless_the_metric_is_balanced(swept, tmp_path, capsys):
    assert "always guessing common scores 6" in swept.printed
    settings = swept.request.settings | {"metric": "knn_balanced", "eval.seeds": 0}
    summary = sweep_here(replace(swept.request, out=tmp_path, settings=settings))
    assert "classes are unequal" not in capsys.readouterr().out
    assert summary["answer"]["metric"] == "knn_balanced"
    assert "class_weight: balanced" in (tmp_path / "space.yaml").read_text()


@pytest.mark.parametrize("width", [1280, 360])
def test_the_pictures_show_and_names_stay_text(swept, visit, width):
    page = visit(swept.out, width)
    titles = page.locator("h3").all_inner_texts()
    assert {"Embeddings of trial 0000", "Confident mistakes", "Confusion matrix"} < {*titles}
    assert part_of(swept.out, "With few labels a class").headings == ["Encoder", "1", "3", "all"]
    assert page.locator(".chart image").count() and page.locator(".tiles img").count() > 24
    assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
    assert page.locator("main b").count() == 0 and "<b>some" in page.inner_text("main")


def test_a_setting_leaves_the_images_out(swept, tmp_path):
    def has_images(out):
        return "data:image/" in (out / "report.html").read_text().split("</main>")[0]

    copy = shutil.copytree(swept.out, tmp_path / "copy", ignore=shutil.ignore_patterns("wandb"))
    assert has_images(copy)
    assert invoke("report", copy, "--set", "eval.report_images=false").exit_code == 0
    settings = swept.request.settings | {"eval.report_images": False, "eval.seeds": 0}
    sweep_here(replace(swept.request, out=(out := tmp_path / "out"), settings=settings))
    assert not (has_images(copy) or has_images(out) or [*out.rglob("*.png")])
    assert "Embeddings of" in (out / "report.html").read_text()
    assert ".png" not in (out / "examples.json").read_text()
