"""A stored sweep carries on with the defaults that it began with, whatever has become of them."""

import json
from dataclasses import replace

import pytest

from ssl_lib.config.keys import declared_keys
from ssl_lib.config.recipes import FOR_METHOD, RECIPES
from ssl_lib.errors import InputError
from ssl_lib.methods.moco import Moco
from sweep.planning.claim import claim_folder
from sweep.planning.plan import make_plan
from sweep.planning.request import Request
from sweep.records.trials import RECORD
from tests.support.downloads import write_timm
from tests.support.samples import ROOT, TINY, sweep_here, write

SPACE = {
    "run_cap": 2,
    "early_terminate": {"min_iter": 1},
    "parameters": {
        "ssl.method": {"values": ["byol", "moco"]},
        "augment.hue": {"min": 0.2, "max": 0.3},
    },
    "config": TINY | {"data.limit": 18, "eval.seeds": 1, "eval.probe_epochs": 1},
    "baseline": {"augment.flip_prob": 0},
}


@pytest.fixture
def request_(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "disabled")
    file = write(tmp_path / "mine.yaml", json.dumps(SPACE).encode())
    return Request(file, "scenes", tmp_path / "out", tmp_path / "cache")


@pytest.fixture
def change_defaults(monkeypatch):
    """Changes one of each kind: declared, of a swept key, a recipe's, a method's, an option's."""

    def change():
        monkeypatch.setattr(declared_keys()["train.weight_decay"].field, "default", 0.25)
        monkeypatch.setattr(declared_keys()["augment.hue"].field, "default", 0.45)
        monkeypatch.setitem(RECIPES, "imagenette", {"train.warmup": 0.5})
        monkeypatch.setattr(Moco, "defaults", {"augment.crop_min_area": 0.7})
        monkeypatch.setitem(FOR_METHOD, ("imagenette", "byol"), {"ssl.options.momentum": 0.5})

    return change


def drop_defaults(out):
    """As the first release left its sweeps."""
    for folder in out, out / "backups":
        (folder / "defaults.json").unlink()


def settings_in(out):
    return {
        path.parent.name: json.loads(path.read_text())["settings"] for path in out.rglob(RECORD)
    }


@pytest.mark.parametrize("is_first_release", [False, True])
def test_old_and_new_trials_and_baselines_keep_them(is_first_release, request_, change_defaults):
    sweep_here(request_)
    before = settings_in(request_.out)
    if is_first_release:
        drop_defaults(request_.out)
    change_defaults()

    sweep_here(request_)
    assert settings_in(request_.out) == before  # so nothing was trained again under another name
    sweep_here(replace(request_, settings={"run_cap": 4, "eval.seeds": 2}))
    after = settings_in(request_.out)
    assert len(after) > len(before) + 2
    for settings in after.values():
        is_moco = settings["ssl.method"] == "moco"
        assert settings["augment.crop_min_area"] == (0.2 if is_moco else 0.08)
        assert (settings["train.weight_decay"], settings["train.warmup"]) == (5e-4, 0)
        assert settings["ssl.options.momentum"] == 0.99 and settings["augment.hue"] < 0.45


def test_a_sweep_from_before_the_convex_probe_and_the_gentler_defaults_keeps_its_own(
    request_, tmp_path
):
    start = write_timm(tmp_path / "start")
    request = replace(
        request_, settings={"model.init": start, "model.backbone": "test_efficientnet"}
    )

    def first_config():
        with claim_folder(plan := make_plan(request, request.load_space())):
            config = plan.space.corner_configs[0]
        return config.eval.probe, config.model.freeze_bn, config.train.backbone_lr_scale

    assert first_config() == ("convex", True, 0.03)
    (request.out / "trials").mkdir()
    drop_defaults(request.out)
    assert first_config() == first_config() == ("sgd", False, 1)


def test_a_new_sweep_takes_the_new_ones(request_, change_defaults):
    change_defaults()
    space = make_plan(request_, request_.load_space()).space
    byol, moco = (space.config({"ssl.method": name}) for name in ("byol", "moco"))
    assert (byol.train.weight_decay, byol.train.warmup) == (0.25, 0.5)
    assert (byol.ssl.options.momentum, moco.augment.crop_min_area) == (0.5, 0.7)


def test_the_searchs_own_defaults_are_kept_too_and_what_is_given_still_counts(request_):
    sweep_here(replace(request_, settings={"eval.finalists": 0}))
    stored = json.loads((file := request_.out / "defaults.json").read_text())
    stored["strategy"] |= {"method": "random", "early_terminate.eta": 2, "run_cap": 9}
    file.write_text(json.dumps(stored))
    strategy = make_plan(request_, request_.load_space()).space.strategy
    assert (strategy.method, strategy.early_terminate.eta, strategy.run_cap) == ("random", 2, 2)


@pytest.mark.parametrize("change", [{"train.weight_decay": 0.25}, {"recipe": "imagenet100"}])
def test_asking_for_other_values_is_still_refused(change, request_):
    request = replace(request_, settings={"eval.finalists": 0})
    sweep_here(request)
    with pytest.raises(InputError, match="holds a different sweep"):
        sweep_here(replace(request, settings=request.settings | change))


def test_a_users_method_takes_its_defaults_from_its_file_and_an_edit_is_noticed(request_, tmp_path):
    source = (ROOT / "docs/barlow_twins.py").read_text()
    file = write(tmp_path / "mine.py", source.replace("a.T @ b", "a.T @ None").encode())
    settings = {"ssl.method": f"{file}:BarlowTwins", "eval.finalists": 0, "run_cap": 1}
    request = replace(request_, settings=settings)
    assert sweep_here(request)["status"] == "failed"
    file.write_text(source.replace("0.005", "0.5"))
    with pytest.raises(InputError, match=r"off_diagonal was 0\.005 and is 0\.5"):
        sweep_here(request)


def test_a_sweep_of_the_first_release_keeps_its_plain_gpu_step_unless_told_otherwise(request_):
    def step(settings):
        request = replace(request_, settings={"eval.finalists": 0} | settings)
        with claim_folder(plan := make_plan(request, request.load_space())):  # which rewrites it
            return plan.space.corner_configs[0].train.gpu_step

    sweep_here(replace(request_, settings={"eval.finalists": 0}))
    assert step({}) == "auto"
    drop_defaults(request_.out)
    steps = [step({}), step({}), step({"train.gpu_step": "graphed"})]
    assert steps == ["plain", "plain", "graphed"]
