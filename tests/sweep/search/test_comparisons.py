"""Spaces that compare methods: their options, their groups, and the shipped ones."""

from collections import Counter

import optuna
import pandas as pd
import pytest
import yaml

from ssl_lib import InputError, make_config
from ssl_lib.config.resolve import changed_since, effective_settings
from ssl_lib.data.classes import imagenet100
from sweep.space.loading import load_space, shipped_spaces
from tests.support.samples import (
    OWN_METHOD,
    ROOT,
    TINY,
    as_options,
    cached,
    invoke,
    space_of,
    write_photos,
)
from tests.support.searches import ASHA, run_all, search_of, write_study

LR = "train.lr_scale: {min: 0.1, max: 1}"
METHODS = f"parameters: {{ssl.method: {{values: [byol, SimSiam, moco]}}, {LR}}}\n"
LABELS = f"parameters: {{ssl.label_fraction: {{values: [0, 0.1, 1]}}, {LR}}}\n"


@pytest.mark.parametrize("method", ["bayes", "random"])
@pytest.mark.parametrize(("text", "key"), [(METHODS, "ssl.method"), (LABELS, "ssl.label_fraction")])
def test_each_group_has_an_equal_share_and_its_own_rungs(method, text, key, tmp_path):
    def score(params):  # the worst of a better group beats the best of a worse one
        head_start = {"byol": 2, "simsiam": 1, "moco": 0, 0: 2, 0.1: 1, 1: 0}[params[key]]
        return (head_start + params["train.lr_scale"]) / 3

    settings = {"train.epochs": 9, "method": method} | (
        {} if text is METHODS else {"ssl.method": "moco"}
    )
    run_all(search_of(tmp_path, text + ASHA, settings | {"run_cap": 8}), score)
    records = run_all(
        search_of(tmp_path, text + ASHA, settings | {"run_cap": 21}), score, at_once=2
    )
    assert sorted(Counter(record.params[key] for record in records).values()) == [7, 7, 7]
    for value in {record.params[key] for record in records}:
        group = [record for record in records if record.params[key] == value]
        assert max(group, key=lambda record: score(record.params)).status == "completed"
        assert any(record.status == "pruned" for record in group)

    mixed = search_of(tmp_path, text + ASHA, settings | {"eval.compare_by": [], "run_cap": 40})
    assert "compete from the start" in " ".join(mixed.space.notes)
    worst = [each for each in run_all(mixed, score)[21:] if score(each.params) <= 1 / 3]
    assert all(record.status == "pruned" for record in worst)


def test_knn_never_prunes_mae_against_other_methods(tmp_path):
    text = """
        parameters: {ssl.method: {values: [byol, mae]}, train.lr_scale: {min: 0.1, max: 1}}
        config: {model.backbone: tiny_transformer, train.epochs: 9, eval.compare_by: []}
        """.replace("        ", "")
    search = search_of(tmp_path, text + ASHA, {"method": "random", "run_cap": 20})
    records = run_all(search, lambda x: (x["train.lr_scale"] + (x["ssl.method"] == "byol")) / 2)
    of_mae = [record for record in records if record.params["ssl.method"] == "mae"]
    assert max(of_mae, key=lambda record: record.params["train.lr_scale"]).status == "completed"
    assert any(record.status == "pruned" for record in of_mae)


def test_an_option_goes_to_the_methods_that_have_it_and_a_spent_group_gives_way(tmp_path):
    text = """
        parameters:
          ssl.method: {values: [simsiam, swav, moco]}
          ssl.options.temperature: {values: [0.1, 0.2, 0.5]}
        config: {ssl.options.queue_size: 300}
        """
    records = run_all(search_of(tmp_path, text), lambda params: 0.5)
    assert Counter(r.params["ssl.method"] for r in records) == {"simsiam": 1, "swav": 3, "moco": 3}
    assert records[0].effective_params["ssl.options.temperature"] is None
    assert [r.settings.get("ssl.options.queue_size") for r in records[:3]] == [None, None, 300]
    assert [r.settings["train.lr"] for r in records[:3]] == [0.06, 1e-3, 0.06]


def test_the_stored_space_keeps_each_methods_own_defaults(tmp_path):
    space = load_space("methods", {"ssl.options.temperature": 0.3, "recipe": "imagenet100"})
    again = space_of(tmp_path, yaml.safe_dump(space.as_yaml(), sort_keys=False))
    assert [*map(effective_settings, again.corner_configs)] == [
        *map(effective_settings, space.corner_configs)
    ]


def test_lists_can_be_swept_and_compared(tmp_path):
    text = f"parameters: {{data.classes: {{values: [[b, a], [a, c]]}}, {LR}}}\nconfig: {{}}"
    for cap, compare_by in ((6, "data.classes"), (14, [])):
        search = search_of(tmp_path, text, {"run_cap": cap, "eval.compare_by": compare_by})
        records = run_all(search, lambda params: params["train.lr_scale"])
    assert [r.settings["data.classes"] for r in records[:3]] == [["a", "b"], ["a", "c"], ["a", "b"]]
    write_study(search, records)
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{search.out}/optuna.db")
    assert {trial.params["data.classes"] for trial in study.trials} == {'["a", "b"]', '["a", "c"]'}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "parameters: {ssl.method: {values: [byol, moco]}}\nconfig: {ssl.label_fraction: 1}",
            "byol cannot",
        ),
        (
            "parameters: {ssl.label_fraction: {min: 0, max: 1}}\nconfig: {ssl.method: moco}",
            "List the values",
        ),
        (
            "parameters: {train.batch_size: {min: 8, max: 5000}}\nconfig: {ssl.method: moco}",
            "queue_size",
        ),
        ("parameters: {ssl.options.temperature: {values: [1, 2]}}", "not an option of this"),
        ("parameters: {augment.mix_alpha: {values: [1, 2]}}", "unless augment.extra is cutmix"),
        ("parameters: {train.momentum: {values: [0, 0.9]}}\nconfig: {ssl.method: swav}", "is sgd"),
        ("config: {eval.compare_by: ssl.methd}", r"Did you mean ssl\.method"),
        ("config: {eval.probe_lrs: []}", "1 to 32 numbers"),
        ("config: {eval.probe_lrs: [1, -1]}", "numbers above 0"),
    ],
)
def test_combinations_that_cannot_work_are_refused(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        space_of(tmp_path, text).check_searchable()


@pytest.mark.parametrize(
    ("space", "settings", "message"),
    [
        ("label_fraction", {"metric": "invariance"}, "ssl.label_fraction needs labels"),
        ("augmentations", {"metric": "rankme"}, "eval.finalists needs labels"),
        ("methods", {"metric": "rankme", "depth.channel": False}, "differ in ssl.method"),
        ("methods", {"metric": "loss", "depth.channel": False}, "differ in ssl.method"),
        ("num_views", {"data.classes": "[a, b]"}, "The source has no classes"),
    ],
)
def test_what_needs_labels_is_refused_without_them(space, settings, message, tmp_path):
    flat = write_photos(tmp_path / "flat", {"train": 20, "val": 4})
    places = ["--data", flat, "--cache", tmp_path / "cache", "--out", tmp_path / "out"]
    result = invoke("run", space, *places, *as_options(settings))
    assert result.exit_code == 2 and message in result.output, result.output


def test_classes_are_kept_by_name_before_the_limit(cache, tmp_path):
    names = [*imagenet100(), "n00000001"]
    photos = write_photos(tmp_path / "p", {f"{s}/{n}": 2 for n in names for s in ("train", "val")})

    def splits(classes, limit=None):
        settings = {"data.classes": classes, "data.limit": limit, "eval.protocol": "paper"}
        return cached(photos, cache, settings).split()[0]

    assert len(splits("ImageNet-100").classes) == 100 and "n02869837" in imagenet100()
    two = splits([names[-1], names[0]], limit=4)
    assert (two.classes, len(two.train), len(two.selection)) == ([names[-1], names[0]], 4, 4)
    for classes, message in (
        (["n0000001", names[0]], "no training images of n0000001.*Did you mean n00000001"),
        ("cat,dog", r"as \[cat, dog\]"),
        (names[0], "two or more"),
    ):
        with pytest.raises(InputError, match=message):
            splits(classes)


@pytest.mark.parametrize("name", shipped_spaces())
def test_every_shipped_space_passes_a_dry_run_and_is_in_the_manual(name, tmp_path, request):
    if name in ("adapt", "transfer"):
        request.getfixturevalue("real_data")  # which says that downloads are allowed
    places = ["--cache", tmp_path / "cache", "--out", tmp_path / "out", "--dry-run"]
    for options in ([], ["--demo", "--set", "data.limit=12"]):
        result = invoke("run", name, *places, *options)
        assert result.exit_code == 0, result.output
    assert "Compute" in result.output and not (tmp_path / "out").exists()
    assert f"`{name}`" in (ROOT / "docs/studies.md").read_text()


@pytest.mark.parametrize(
    ("name", "trials", "backbone"),
    [
        ("methods", 8, "resnet18"),
        ("dropout_grid", 4, "resnet18"),
        ("augmentations", 5, "resnet50"),
        ("label_fraction", 6, "resnet50"),
        ("batch_size", 6, "resnet50"),
        ("num_views", 3, "resnet50"),
    ],
)
def test_a_published_table_is_run_whole(name, trials, backbone):
    space = load_space(name, {})
    assert space.run_cap == load_space(name, {}, demo=True).run_cap == trials <= space.finalists
    assert space.strategy.early_terminate.rungs(800) == []
    assert {(c.eval.protocol, c.model.backbone) for c in space.corner_configs} == {
        ("paper", backbone)
    }


def test_train_evaluates_on_request_once_and_notices_an_edited_method(photos, cache, tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(source := (ROOT / "docs/barlow_twins.py").read_text())
    settings = TINY | {
        "ssl.method": f"{file}:{OWN_METHOD.rpartition(':')[2]}",
        "depth.channel": False,
    }
    out = tmp_path / "out"
    cached(photos, cache)

    def train(more, status=0):
        places = ["--data", photos, "--cache", tmp_path / "cache", "--out", out]
        result = invoke("train", "methods", *places, *as_options(settings | more))
        assert result.exit_code == status, result.output
        return result.output

    file.write_text(source.replace("self.backbone =", "self.encoder ="))
    assert "must keep its encoder as self.backbone" in train({}, status=2) and not out.exists()
    source = source.replace("self.backbone =", "self.alias = self.backbone =")
    file.write_text(source.replace("a.T @ b", "a @ b.T @ 1"))
    assert "TypeError" in train({}, status=1)
    file.write_text(source)  # nothing has been trained with it yet, so it may be mended
    train({})
    assert not (out / "final.parquet").exists()

    final = {"eval.finalists": 1, "eval.probe_epochs": 1}
    assert "Evaluating" in train(final) and "Evaluating" not in train(final)
    table = pd.read_parquet(out / "final.parquet").query("trial == '0000'").set_index("metric")
    assert "top5" not in table.index and set(table.split) == {"selection"}  # by the paper protocol
    (out / "trials/0000/best.safetensors").write_bytes(b"lost")
    assert "so it is trained again" in train(final | {"eval.probe_epochs": 2})

    file.write_text(source + "# edited\n")
    assert "has been edited" in train({}, status=2)
    assert source in [each.read_text() for each in (out / "own-methods").iterdir()]


def test_the_studies_spaces_keep_their_probe_and_the_demo_converges():
    for name in shipped_spaces().keys() - {"adapt"}:
        assert load_space(name, {}).fixed["eval.probe"] == "sgd"
    assert load_space("dropout", {}, demo=True).corner_configs[0].eval.probe == "convex"


def test_a_setting_that_a_stored_trial_lacks_counts_as_its_default():
    stored = effective_settings(make_config({}))
    del stored["augment.extra"], stored["train.lr_scale"]
    assert changed_since(stored, make_config({})) == {}
    assert changed_since(stored, make_config({"augment.extra": "mixup"})) == {
        "augment.extra": ("none", "mixup")
    }


def test_the_plan_names_a_queue_above_the_data_and_the_depth_that_some_trials_use(tmp_path):
    options = ["--demo", "--dry-run", "--cache", tmp_path, "--set", "data.limit=12"]
    output = invoke("run", "methods", *options).output
    assert "queue_size is above the 12" in output and "exact, from the scenes" in output
