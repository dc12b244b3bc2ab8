"""The report, of folders whose figures the tests supply, in a real browser."""

import json
import re

import numpy as np
import pyarrow as pa
import pytest
import yaml
from markdown_it import MarkdownIt

from ssl_lib.config.corruptions import BENCHMARK_OF
from ssl_lib.io.storage import Folder
from sweep.final.results import OF_FIGURES
from sweep.records.trials import RECORD, Record, store_record, trial_folder
from sweep.report.formats import Table, latex, markdown
from sweep.report.page import Report
from tests.support.samples import invoke, space_of

NASTY = "</script><b>50%</b> & {{x}} $_#\\é|*"
SPACE = {
    "name": "<i>trying",
    "description": NASTY,
    "metric": ["knn_top1", "robust_knn_top1"],
    "early_terminate": {"min_iter": 10},
    "parameters": {
        "train.lr": {"distribution": "log_uniform_values", "min": 0.01, "max": 1},
        "model.init": {"values": ["plain", NASTY]},
    },
}


def write_sweep(root, trials, status="complete"):
    """Trial 0000 is the best, and one in three is stopped at each rung."""
    out, rng = Folder(str(root / "out")), np.random.default_rng(0)
    recorded = {"format": 1, "data": "abc", "versions": {"torch": "2", "pillow": "13"}}
    space = space_of(root, json.dumps(SPACE)).as_yaml() | {"recorded": recorded}
    out.write("space.yaml", yaml.safe_dump(space).encode())
    for number in range(trials):
        params = {"train.lr": 10 ** rng.uniform(-2, 0), "model.init": [NASTY, "plain"][number % 2]}
        last, level = (90, 30, 10)[number % 3], rng.uniform(0.3, 0.8) if number else 0.9
        history = [
            {"epoch": epoch, "knn_top1": level * epoch / (epoch + 5)}
            | dict(zip(["robust_knn_top1", "invariance", "diversity"], rng.random(3), strict=True))
            for epoch in range(2, last + 1, 2)
        ]
        outcome = "completed" if last == 90 else "pruned"
        record = Record(
            f"{number:04}", params, params | {"train.epochs": 90}, 0, outcome, None, last, 60 * last
        )
        record.history = history
        store_record(trial_folder(out, record.trial), RECORD, record)
    data = {"source": NASTY, "classes": [NASTY, "=dog"], "train": 90, "selection": 100, "test": 400}
    if trials:
        out.write_json("summary.json", {"status": status, "data": data | {"unlabelled": 0}})
    return out


def write_finals(out, scores, corruptions=tuple(BENCHMARK_OF), severities=(1, 2, 3, 4, 5)):
    """`scores` has each candidate's clean accuracy on each seed."""
    sets = [(None, None), *((name, each) for name in corruptions for each in severities)]
    rows = [
        {"trial": trial, "seed": seed, "depth": "none", "metric": metric, "split": "test"}
        | {"benchmark": BENCHMARK_OF.get(name, "clean"), "corruption": name, "severity": severity}
        | {"value": value - (severity or 0) / 10, "images": 400}
        for trial, values in scores.items()
        for seed, value in enumerate(values)
        for name, severity in sets
        for metric in ("knn_top1", "top1", "top5")
    ]
    out.write_table("final.parquet", pa.Table.from_pylist(rows, OF_FIGURES))
    run = {"fresh": True, "status": "evaluated", "training_seconds": 600, "evaluation_seconds": 60}
    candidates = [
        {"trial": trial, "params": {"model.init": NASTY}, "versus": "baseline" * trial.isdigit()}
        | {"runs": [run | {"seed": n, "folder": f"{trial}{n}"} for n in range(len(values))]}
        for trial, values in scores.items()
    ]
    out.write_json(
        "finalists.json",
        {"corruptions": corruptions, "severities": severities, "entrants": candidates},
    )


def test_a_thousand_trials_open_offline_and_text_stays_text(visit, tmp_path):
    out = write_sweep(tmp_path, 1000)
    write_finals(
        out, {"0000": [0.80, 0.81, 0.82], "0003": [0.7, 0.8, 0.9], "baseline": [0.70, 0.71, 0.72]}
    )
    page = visit(out)
    answer = page.inner_text("#answer")
    assert "better than the baseline" in answer and "+10.0 points (+7.7 to +12.3)" in answer
    assert "cannot be told from trial 0003" in answer and f"model.init={NASTY}" in answer
    assert "intervals over the seeds only" in answer
    assert page.locator(".chart").count() == 9 and page.locator("main b, main i").count() == 0
    assert page.title().startswith("<i>trying")
    assert NASTY[-32:] in page.locator(".chart .xtick").all_text_contents()
    text = page.inner_text("main")
    assert "spatter†" in text and "Saved by ASHA\t666 stopped\t46,620\t777.0 h" in text
    assert len(out.read("report.html")) < 8e6


@pytest.mark.parametrize(("trials", "headline"), [(0, "No trial has finished"), (2, "Best so far")])
def test_an_unfinished_sweep_says_so(trials, headline, visit, tmp_path):
    page = visit(write_sweep(tmp_path, trials, "running"))
    assert page.inner_text("h1").startswith(headline)
    assert "has not finished" in page.inner_text("#answer")
    assert ("not confirmed" in page.inner_text("#answer")) == bool(trials)


@pytest.mark.parametrize(
    ("best", "baseline", "headline", "words"),
    [
        ([0.7, 0.8], [0.7, 0.75], "No clear winner", "More seeds would narrow the interval"),
        ([0.9], [0.6], "No clear winner", "no interval, since there is only one seed"),
        ([0.9, 0.9], [0.6, 0.6], "No clear winner", "no interval, since the seeds all score alike"),
        ([0.6, 0.61], [0.9, 0.91], "Take the baseline", "worse than the baseline"),
        ([0.9, 0.91], [0.6, 0.61], "Take trial 0000", "better than the baseline"),
    ],
)
def test_the_answer_claims_no_more_than_the_seeds_show(best, baseline, headline, words, tmp_path):
    out = write_sweep(tmp_path, 1)
    write_finals(out, {"0000": best, "baseline": baseline}, ())
    answer = Report(out).answer
    assert answer.headline.startswith(headline) and words in " ".join(answer.findings)


def test_a_mean_of_a_part_says_so_and_old_finalists_do_not_confirm_a_new_best(tmp_path):
    out = write_sweep(tmp_path, 4)
    write_finals(out, {"0003": [0.8, 0.9], "baseline": [0.6, 0.7]}, ["fog", "flash"], [1, 3])
    report = Report(out)
    report.write()
    assert "ImageNet-C (1 of 19; 2 of 5 severities)" in out.read("report.md").decode()
    assert "3DCC (1 of 12; 2 of 5 severities)" in out.read("report.tex").decode()
    assert "not confirmed" in report.answer.findings[-1] and not report.headline


def test_text_stays_text_in_markdown_and_latex():
    cells = [NASTY, "[a](b) `c` _d_ snake_case\n~~e~~ --"]
    table = Table("T", ["a", "b"], [cells])
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown(table))
    read = [[(x.type, x.content) for x in token.children] for token in tokens if token.children]
    assert read[-2:] == [[("text", cell.replace("\n", " "))] for cell in cells]
    row = latex(table).splitlines()[7]
    assert r"50\%" in row and r"\& \{\{x\}\} \$\_\#\textbackslash{}é\textbar{}" in row
    assert len(re.findall(r"(?<!\\)&", row)) == 1 and "--" not in row


@pytest.mark.parametrize("command", ["report", "evaluate"])
def test_a_folder_that_is_no_sweeps_is_refused(command, tmp_path):
    for path in tmp_path, tmp_path / "nowhere":
        result = invoke(command, path)
        assert result.exit_code == 2 and "is not a sweep's folder" in result.stderr
    assert list(tmp_path.iterdir()) == []
