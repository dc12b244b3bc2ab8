"""A study's table beside a sweep's figures, and the shipped spaces that carry one."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from ssl_lib import InputError
from ssl_lib.caches.shards import open_cache
from ssl_lib.io.storage import Folder
from sweep.planning.plan import make_plan
from sweep.planning.request import Request
from sweep.report.published import published_tables
from sweep.report.stored import StoredSweep
from sweep.space.loading import load_space, shipped_spaces
from tests.support.samples import (
    TINY,
    as_options,
    cached,
    invoke,
    space_of,
    sweep_here,
    write_photos,
)

STUDIES = sorted(shipped_spaces().keys() - {"adapt", "dropout", "full", "robustness"})
SETTINGS = TINY | {"train.epochs": 1, "eval.protocol": "paper"}
FINAL = {"eval.seeds": 0, "eval.finalists": "all", "eval.shots": None}
ROWS = [
    {"name": "<b>Plain</b>", "figures": [50, 0.7]},
    {"name": "CutOut", "where": {"augment.extra": "cutout"}, "figures": [100, None]},
    {"name": "CutMix", "where": {"augment.extra": "cutmix"}, "figures": [0, None]},
    {"name": "MixUp", "where": {"augment.extra": "mixup"}, "figures": [60, None]},
]
PUBLISHED = {"source": "a study", "recipe": "imagenette", "settings": SETTINGS, "images": [32, 40]}
PUBLISHED |= {"columns": ["knn_top1", "invariance"], "rows": ROWS}
SPACE = {
    "method": "grid",
    "parameters": {"augment.extra": {"values": ["cutout", "cutmix"]}},
    "baseline": {"augment.extra": "none"},
    "published": PUBLISHED,
}


@pytest.fixture(autouse=True)
def without_wandb(monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "disabled")


@pytest.fixture
def places(tmp_path):
    counts = {"train/a": 16, "train/b": 16, "val/a": 20, "val/b": 20}
    return write_photos(tmp_path / "photos", counts), tmp_path / "out", tmp_path / "cache"


def table_of(out):
    (table,) = published_tables(StoredSweep(Folder(str(out))))
    return table


def test_each_row_has_a_verdict_from_our_interval_unless_the_run_differs(places, capsys):
    """The labels mean nothing, so each encoder scores about 50 ± 16."""
    sweep_here(Request(SPACE, *places, SETTINGS | FINAL))
    table, out = table_of(places[1]), places[1]
    assert [row[1] for row in table.rows] == [
        "agrees",
        "kNN is lower",
        "kNN is higher",
        "no result",
    ]
    knn = pd.read_parquet(out / "intervals.parquet").query("metric == 'knn_top1'")
    ours = knn.set_index("trial").loc["baseline"]
    half = 100 * (ours["high"] - ours["mean"])
    assert table.rows[0][2:5] == ["50.00", f"{100 * ours['mean']:.1f} ± {half:.1f}", "0.70"]
    assert "Invariance is not judged" in table.note and "no verdict" not in table.note
    printed = capsys.readouterr().out
    assert "Beside a study" in printed and "settings of these rows: MixUp." in printed
    page = (out / "report.html").read_text()
    assert "kNN is lower" in page and "<b>Plain" not in page

    sweep = StoredSweep(Folder(str(out)))
    sweep.records[0].status = "pruned"
    sweep.candidates["baseline"]["runs"][0]["status"] = "diverged"
    verdicts = [row[1] for row in published_tables(sweep)[0].rows]
    assert verdicts[:3] == ["no verdict", "no verdict", "kNN is higher"]

    def departures(**changes):
        sweep_here(Request(SPACE | {"published": PUBLISHED | changes}, *places, SETTINGS | FINAL))
        assert invoke("report", out).exit_code == 0  # from the folder alone
        assert [row[1] for row in table_of(out).rows] == ["no verdict"] * 3 + ["no result"]
        assert "will get no verdict" in capsys.readouterr().out
        return (out / "report.md").read_text()

    longer = SETTINGS | {"train.epochs": 800}
    text = departures(settings=longer, images=[9469, 40])
    assert "there are 32 training images, not 9,469; train.epochs is 1, not 800." in text


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"recipe": "theirs"}, "published.recipe: Input should be"),
        ({"columns": ["top1"]}, "needs a figure, or null, for each of the 1 columns"),
        ({"rows": [{"name": "a", "figures": [101, 1]}]}, "published.rows.0.figures.0"),
        ({"rows": [ROWS[0] | {"where": {"depth.drop": 1}}]}, "published: .*depth.drop"),
        ({"table": 1}, "published.table: Extra inputs"),
    ],
)
def test_a_wrong_table_is_refused(changes, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        space_of(tmp_path, json.dumps(SPACE | {"published": PUBLISHED | changes}))
    assert space_of(tmp_path, json.dumps(SPACE), {"published": None}).published is None


ADAMPI = {"views.synthesizer": "adampi", "views.checkpoint": "adampi_64p.pth"}
COMMANDS = {  # what each space's comment says to add
    **dict.fromkeys(("depth_and_views", "imagenet100", "view_augmentation"), (ADAMPI,)),
    **dict.fromkeys(("view_count", "view_range"), (ADAMPI,)),
    "view_synthesizer": (
        {"views.synthesizer": "mine", "views.checkpoint": "a", "baseline": ADAMPI},
    ),
    "label_fraction": ({}, {"augment.extra": "mixup"}),
}


@pytest.mark.parametrize("name", STUDIES)
def test_a_studys_command_runs_each_row_of_its_table_as_the_study_did(name):
    table, configs = load_space(name, {}).published, []
    for settings in COMMANDS.get(name, ({},)):
        space = load_space(name, settings)
        configs += map(space.config, [*space.grid.values(), *space.baselines])
    assert space.strategy.recipe == table.recipe
    is_by_probe = table.recipe == "augmentation-study"
    assert space.metric_names == ("linear_top1" if is_by_probe else "knn_top1",)
    for number, row in enumerate(table.rows):
        if row.reference:
            assert row.reference in ("untrained", *space.strategy.references)
        else:
            assert table.closest(number, dict(enumerate(configs)))[1] == [], row.name


def test_a_sweep_from_an_earlier_version_of_a_shipped_space_carries_on_with_it(places, capsys):
    earlier = {
        "name": "num_views",
        "method": "grid",
        "metric": {"name": "knn_top1"},
        "parameters": {"ssl.num_views": {"values": [2, 3]}},
        "recipe": "moco-imagenet",
        "config": {"ssl.method": "moco", "augment.extra": "mixup", "eval.protocol": "paper"},
    }
    settings = TINY | {"train.epochs": 1, "ssl.options.queue_size": 16, "eval.finalists": 0}
    before = sweep_here(Request(earlier, *places, settings))
    copy = shutil.copy(shipped_spaces()["num_views"], places[1].parent)
    after = sweep_here(Request(copy, *places, settings))
    assert "began with an earlier version of num_views" in " ".join(capsys.readouterr().out.split())
    assert (after["best"], after["metric"]) == (before["best"], "knn_top1")
    assert len([*places[1].glob("trials/*")]) == 2

    for other in Request("imagenet", *places, settings), Request("num_views", *places, demo=True):
        assert make_plan(other, other.load_space()).space.published  # and so it is refused
    with pytest.raises(InputError, match="holds a different sweep"):
        Path(copy).write_text(Path(copy).read_text() + "# edited")
        sweep_here(Request(copy, *places, settings))


def test_train_finds_the_folder_that_it_had_under_the_earlier_recipe(places, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photos, _, cache = places
    cached(photos, open_cache(cache))
    options = "--data", photos, "--cache", cache, *as_options(TINY | {"train.epochs": 1})
    invoke("train", "methods", *options, *as_options({"recipe": "imagenette", "published": "null"}))
    assert "earlier version of methods" in " ".join(
        invoke("train", "methods", *options).output.split()
    )
    assert len([*tmp_path.glob("runs/*")]) == 1
