"""One suite for every stage, and the way from a method's own stage into its batches."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from torch import nn

from ssl_lib.caches.corruption_catalog import for_test
from ssl_lib.caches.needs import needs
from ssl_lib.caches.stages.base import DeviceStage
from ssl_lib.caches.stages.method_stage import MethodStage
from ssl_lib.config.keys import OPTIONS
from ssl_lib.errors import InputError
from ssl_lib.io.digests import digest
from ssl_lib.io.storage import Folder
from ssl_lib.methods.simsiam import SimSiam
from ssl_lib.registry import STAGES
from sweep.planning.request import Request
from sweep.records.trials import load_records
from tests.support.samples import (
    TINY,
    batch_of,
    catalog_of,
    encoded,
    fill,
    photo,
    sweep_here,
    trial_of,
    write,
    write_photos,
)

FEW = {"data.limit": 6}
DEPTH_OF_SCENES = FEW | {"depth.channel": True, "depth.source": "scenes"}
OPTION_VALUES = {}  # for an option that a stage depends on, if the number 4 will not do
USER = """
from ssl_lib.methods.simsiam import SimSiam

class User(SimSiam):
    cached_stages = ({name!r},)

    class Options(SimSiam.Options):
        {options}
"""


@pytest.fixture(params=STAGES)
def name(request):
    return request.param


def method_using(name, folder):
    """It has every option that the stage depends on."""
    wanted = {key.removeprefix(OPTIONS) for key in STAGES[name].depends_on if OPTIONS in key}
    lacking = wanted - SimSiam.Options.model_fields.keys()
    values = {option: OPTION_VALUES.get(option, 4) for option in lacking}
    options = "; ".join(f"{k}: {type(v).__name__} = {v!r}" for k, v in values.items()) or "pass"
    return f"{write(folder / 'user.py', USER.format(name=name, options=options).encode())}:User"


@pytest.fixture
def settings(name, request, tmp_path):
    """Of a sweep that needs the stage. A method's own stage needs no entry here."""
    if name == "features":
        return {"ssl.method": "distill"}
    if issubclass(STAGES[name], MethodStage):
        return {"ssl.method": method_using(name, tmp_path)}
    photos = sorted(path.relative_to(tmp_path / "photos") for path in tmp_path.rglob("*.png"))
    dpt = {"depth.channel": True, "depth.input_size": 64}
    corrupt = {"eval.corruptions": "pixelate", "eval.severities": 1}
    given = {"depth.source": tmp_path / "maps"}
    for path in photos:
        write(tmp_path / "maps" / path, encoded(photo(path).convert("L")))
        write(tmp_path / "views" / path.with_suffix("") / "1.png", encoded(photo(f"{path} moved")))
        if path.parts[0] == "val":
            copy = tmp_path / "archive/pixelate/1" / path.relative_to("val")
            write(copy.with_stem(f"other{path.stem}"), encoded(photo(copy, (224, 224))))
    if "dpt" in name or name == "corrupted_depth":
        dpt["depth.model"] = request.getfixturevalue("tiny_dpt")
    adampi = {"views.synthesizer": "adampi", "views.input_height": 128, "views.input_width": 128}
    if name == "planes":
        adampi["views.checkpoint"] = request.getfixturevalue("adampi_checkpoint")
    cached_views = {"views.mode": "cached", "views.count": 1}
    return {
        "images": {},
        "dpt_depth": dpt,
        "given_depth": given | {"depth.channel": True},
        "scene_depth": DEPTH_OF_SCENES | {"data.source": "scenes"},
        "rendered_views": given | cached_views,
        "imported_views": cached_views
        | {"views.synthesizer": "imported", "views.folder": tmp_path / "views"},
        "planes": given | adampi | {"views.mode": "online"},
        "corruptions": corrupt,
        "corruption_archive": corrupt | {"eval.imagenet_c": tmp_path / "archive"},
        "corrupted_depth": corrupt | dpt,
    }[name]


@pytest.fixture
def photos(tmp_path):
    return write_photos(tmp_path / "photos", {"train/a": 3, "train/b": 3, "val/a": 1, "val/b": 1})


@pytest.fixture
def need(name, photos, settings, cache):
    """The stage and its items, with everything that comes before it cached."""
    catalog = catalog_of(photos, cache, settings)

    def all_needs():
        yield from needs([catalog], with_test=False)
        for part in for_test(catalog, catalog.config.depth):
            yield from part.needs()

    for stage, items in all_needs():
        if type(stage) is STAGES[name]:
            return stage, items
        fill([(stage, items)])
    pytest.fail(f"These settings do not need {name}.")


def stored_rows(stage):
    """Read as a user would, with any Parquet reader."""
    files = Path(stage.shards.cache.path, stage.name).glob("*/*.parquet")
    return sorted((row for x in files for row in pq.read_table(x).to_pylist()), key=str)


def test_a_worker_builds_what_is_missing_in_any_shards_at_about_the_stated_cost(need):
    stage, items = need
    missing = stage.missing(items)
    cost = stage.cost(missing)
    with pytest.raises(InputError, match="lacks"):
        stage.require(items)

    sent, first = pickle.loads(pickle.dumps((stage, missing[:1])))
    sent.build(first)
    assert stage.missing(items) == missing[1:]
    stage.build(missing[1:])
    assert stage.missing(items) == [] and stage.errors() == {}
    in_two_shards = stored_rows(stage)
    assert len(in_two_shards) >= len(missing)
    assert all(row.keys() >= {"key", "path", *stage.columns} for row in in_two_shards)

    sizes = (
        np.size(x) * 4 if isinstance(x, list) else len(x or "")
        for row in in_two_shards
        for x in map(row.get, stage.columns)
    )
    assert 0 < sum(sizes) < 3 * cost.stored_bytes and stage.item_bytes > 0

    shutil.rmtree(Path(stage.shards.cache.path, stage.name))
    stage.build(stage.missing(items))
    in_one = stored_rows(stage)
    assert [row["key"] for row in in_one] == [row["key"] for row in in_two_shards]
    if not isinstance(stage, DeviceStage):  # a network's rounding may depend on its batch
        assert in_one == in_two_shards


def test_its_cache_is_keyed_by_settings_that_json_holds(need):
    stage, items = need
    stage.build(stage.missing(items)[:1])
    (file,) = Path(stage.shards.cache.path, stage.name).glob("*/_settings.json")
    assert file.parent.name == digest(stage.name, json.loads(file.read_text()))


class Corner(MethodStage):
    name, shape, depends_on = "corner", (3,), ("ssl.options.predictor_dim",)

    def compute(self, items, images, model):
        shift = nn.Parameter(torch.tensor(float(self.shards.settings[self.depends_on[0]])))
        return images[:, 0, 0] + (shift * 1).numpy()  # which needs gradients to be off


@pytest.fixture
def with_corner(monkeypatch, tmp_path):
    monkeypatch.setitem(STAGES.paths, "corner", f"{__name__}:Corner")
    return method_using("corner", tmp_path)


def test_a_method_is_given_its_stages_rows_of_the_batchs_own_images(
    with_corner, device, cache, tmp_path
):
    settings = {"ssl.method": with_corner, "ssl.options.predictor_dim": 8, "data.limit": 12}
    trial, indices = trial_of("scenes", cache, tmp_path, settings, device), np.array([7, 0, 3])
    expected = 255 * trial.train[indices][0][:, :, 0, 0] + 8
    torch.testing.assert_close(batch_of(trial, indices).cached["corner"], expected)


def test_a_sweep_caches_once_for_each_value_that_the_stage_depends_on(
    with_corner, tmp_path, monkeypatch
):
    space = {
        "method": "grid",
        "parameters": {
            "ssl.method": {"values": ["byol", with_corner]},
            "ssl.options.predictor_dim": {"values": [4, 8]},
            "train.lr": {"values": [0.1, 0.2]},
        },
        "config": TINY | {"data.limit": 12, "train.epochs": 1, "eval.finalists": 0},
    }
    file = write(tmp_path / "space.yaml", json.dumps(space).encode())
    summary = sweep_here(Request(file, "scenes", tmp_path / "out", tmp_path / "cache"))
    statuses = [record.status for record in load_records(Folder(str(tmp_path / "out")))]
    assert (summary["status"], statuses) == ("complete", ["completed"] * 6)
    assert len([*tmp_path.glob("cache/v1/corner/*")]) == 2

    monkeypatch.setattr(Corner, "version", 2)
    with pytest.raises(InputError, match="holds a different sweep"):
        sweep_here(Request(file, "scenes", tmp_path / "out", tmp_path / "cache"))
