"""Search spaces as people write them."""

import math
from collections import Counter

import numpy as np
import pytest
import yaml

from ssl_lib import InputError, make_config
from ssl_lib.config.declare import match_choice
from ssl_lib.config.keys import declared_keys
from ssl_lib.config.recipes import RECIPES
from ssl_lib.config.reference import reference_page
from sweep.space.strategy import STRATEGY_KEYS
from tests.support.samples import ROOT, space_of

DROPOUT = (ROOT / "search_spaces/dropout.yaml").read_text()


def draws(tmp_path, key, spec):
    space, rng = space_of(tmp_path, f"parameters: {{{key}: {spec}}}"), np.random.default_rng(0)
    return [space.parameters[key].draw(rng) for _ in range(4000)]


def shares(values):
    return {value: count / len(values) for value, count in Counter(values).items()}


@pytest.mark.parametrize(
    "content",
    [
        DROPOUT.encode("utf-8-sig"),
        DROPOUT.encode("utf-16"),
        DROPOUT.replace("\n", "\r\n").encode("utf-8-sig"),
        DROPOUT.replace("\n", "  \n\n").rstrip().encode(),
        f"---\n{DROPOUT}...\n".encode(),
        DROPOUT.replace("byol", "BYOL").replace("true", "yes").replace("0.8", "8e-1").encode(),
    ],
    ids=["bom", "utf-16", "crlf", "spaces", "markers", "spelling"],
)
def test_other_ways_of_saving_read_the_same(content, tmp_path):
    assert space_of(tmp_path, content) == space_of(tmp_path, DROPOUT)


def test_scalars_mean_what_they_look_like(tmp_path):
    text = "name: 2025-01-31\nconfig: {train: {lr: 1e-4, epochs: 1e3, seed: 010}, data.source: no}"
    space = space_of(tmp_path, text)
    assert space.strategy.name == "2025-01-31"
    assert list(space.fixed.values()) == [0.0001, 1000, 10, "no"]
    for name in ("2024_05", "007", "1.10", "2025"):
        assert space_of(tmp_path, f"name: {name}").strategy.name == name
    space = space_of(tmp_path, "config: {train: {lr: .50, epochs: 1_000, seed: +2, momentum: 0.}}")
    assert list(space.fixed.values()) == [0.5, 1000, 2, 0]


@pytest.mark.parametrize(
    ("text", "overrides", "note"),
    [
        (
            "parameters: {train.lr: {distribution: log_uniform, min: 1e-4, max: 0.1}}",
            {},
            "1 to 1.105",
        ),
        ("run_cap: 1", {"depth.source": "maps"}, "no effect unless the depth channel or 3D"),
        ("run_cap: 1", {"data.crop_size": 224}, "only enlarged"),
    ],
)
def test_what_is_valid_but_unlikely_to_be_meant_gets_a_note(text, overrides, note, tmp_path):
    (only,) = space_of(tmp_path, text, overrides).notes
    assert note in only


def test_choices_ignore_case_and_punctuation():
    assert [match_choice(x, ["mixup", "cutmix"]) for x in ("MixUp", "cut-mix")] == [
        "mixup",
        "cutmix",
    ]
    assert make_config({"model.backbone": "ResNet-50"}).model.backbone == "resnet50"


def test_the_keys_type_decides_between_reals_and_integers(tmp_path):
    assert len(set(draws(tmp_path, "depth.dropout", "{min: 0, max: 1}"))) == 4000
    thirds = shares(draws(tmp_path, "train.epochs", "{min: 1.0, max: 3}"))
    assert thirds == pytest.approx({1: 1 / 3, 2: 1 / 3, 3: 1 / 3}, abs=0.03)


@pytest.mark.parametrize(
    "spec",
    [
        "{distribution: log_uniform_values, min: 1e-4, max: 1}",
        f"{{distribution: log_uniform, min: {math.log(1e-4)}, max: 0}}",
    ],
)
def test_log_uniform(spec, tmp_path):
    exponents = np.log10(draws(tmp_path, "train.lr", spec))
    assert np.quantile(exponents, [0, 0.25, 0.5, 1]) == pytest.approx([-4, -3, -2, 0], abs=0.1)


@pytest.mark.parametrize(
    ("key", "spec", "expected"),
    [
        ("depth.dropout", "{values: [0, 0.5], probabilities: [0.9, 0.1]}", {0: 0.9, 0.5: 0.1}),
        ("depth.dropout", "{distribution: int_uniform, min: 0, max: 1}", {0: 0.5, 1: 0.5}),
        # round(X / q) · q gives each end half a step.
        (
            "depth.dropout",
            "{distribution: q_uniform, min: 0.1, max: 0.3, q: 0.1}",
            {0.1: 0.25, 0.2: 0.5, 0.3: 0.25},
        ),
        (
            "train.batch_size",
            "{distribution: q_log_uniform_values, min: 32, max: 64, q: 32}",
            {32: math.log2(1.5), 64: 1 - math.log2(1.5)},
        ),
        ("train.epochs", "{distribution: q_log_uniform, min: 0, max: 0.693}", {1: 0.585, 2: 0.415}),
    ],
)
def test_discrete_distributions(key, spec, expected, tmp_path):
    assert shares(draws(tmp_path, key, spec)) == pytest.approx(expected, abs=0.03)


def test_a_file_written_for_wandb(tmp_path):
    space = space_of(
        tmp_path,
        """
        program: train.py
        command: [python, train.py]
        project: mine
        entity: lab
        method: random
        metric: {name: loss}
        early_terminate: {type: hyperband, max_iter: 27, s: 2}
        parameters:
          train:
            parameters:
              epochs: {value: 27}
              lr: {distribution: uniform, min: 0.1, max: 0.2}
        """,
    )
    assert (list(space.parameters), space.fixed) == (["train.lr"], {"train.epochs": 27})
    assert (space.strategy.project, space.strategy.entity, space.run_cap) == ("mine", "lab", 20)
    assert space.strategy.early_terminate.rungs(27) == [3, 9]
    assert ["ignored" in note for note in space.notes] == [True, True]


def test_rungs_grow_from_min_iter_and_stop_before_the_end(tmp_path):
    stopping = space_of(tmp_path, DROPOUT).strategy.early_terminate
    assert [stopping.rungs(epochs) for epochs in (100, 800, 901)] == [
        [],
        [100, 300],
        [100, 300, 900],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("# only a comment", "empty"),
        ("- a", "maps names"),
        ("config:\n\ttrain.lr: 1", "line 2.*not tabs"),
        ("name: caf\xe9".encode("cp1252"), "not UTF-8"),
        ("a: &a [*a]", "more than"),
        pytest.param("#" * 1_000_001, "limit of 1,000,000 bytes", id="large"),
        pytest.param("a: " + "[" * 5000, "nested", id="deep"),
        ("name: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("name: ../x", "cannot name a folder"),
        ("run_caps: 3", "Did you mean run_cap"),
        ("train: {lr: 1}", "belongs under config"),
        ("run_cap: 0", "run_cap: 0 is not allowed"),
        ("run_cap: 1\nrun_cap: 2", "run_cap is given twice, in lines 1 and 2"),
        ("config: {train: {lr: 1}, train.lr: 2}", r"train\.lr is given twice"),
        ("config: {train.lr: 1}\nparameters: {train.lr: {value: 2}}", "given twice"),
        ("config: {depth.dropuot: 1}", r"Did you mean depth\.dropout"),
        ("parameters: {lr: {values: [1]}}", r"Did you mean train\.lr"),
        ("config: {depth: true}", "is a section"),
        ("config: {depth.dropout: 1.5}", r"depth\.dropout: 1\.5 .* from 0 to 1"),
        ("config: {train.lr: '0,1'}", "'0,1' is not allowed"),
        ("config: {train.lr: true}", "True is not allowed"),
        ("config: {train.lr: nan}", "not allowed"),
        ("config: {train.epochs: 1.5}", "a whole number"),
        ("config: {eval.finalists: -1}", "from 0, or all"),
        ("config: {depth: {channel: true, source: scenes}}", "knows only"),
        ("baseline: {depth.chanel: false}", r"Did you mean depth\.channel"),
        ("recipe: cifar", "imagenette or imagenet100 or moco-imagenet"),
        ("metric: {name: accuracy}", "knn_top1 or rankme"),
        ("metric: {name: loss, target: 0}", r"metric\.target is not supported"),
        ("run_cap: !!int x", "does not suit its !!tag"),
        ("name:", "an empty value is not allowed"),
        ("early_terminate: {type: hyperband}", "either min_iter, or max_iter with s"),
        ("parameters: {train.lr: [1, 2]}", "is not a parameter"),
        ("parameters: {train.lr: {values: []}}", "something in it"),
        ("parameters: {train.lr: {min: 1}}", "needs max"),
        ("parameters: {train.lr: {min: 1, maxx: 2}}", "Did you mean max"),
        ("parameters: {train.lr: {min: 1, max: 2, q: 1}}", "q_uniform"),
        ("parameters: {train.lr: {min: 2, max: 1}}", r"min \(2\) is above max \(1\)"),
        ("parameters: {depth.dropout: {min: 0, max: 1.2}}", r"1\.2 is not allowed"),
        ("parameters: {depth.channel: {min: 0, max: 1}}", "needs values"),
        ("parameters: {train.lr: {values: [1, 2], probabilities: [1, 1]}}", "add up to 1"),
        ("parameters: {train.lr: {distribution: normal, mu: 1}}", "'normal' is not supported"),
        ("parameters: {train.lr: {distribution: q_uniform, min: 0.1, max: 2}}", r"0\.0 is not"),
        (
            "parameters: {depth.dropout: {distribution: log_uniform, min: 0.01, max: 0.5}}",
            "use log_uniform_values",
        ),
        (
            "parameters: {train.batch_size: {distribution: log_uniform, min: 32, max: 1024}}",
            "overflows.*use log_uniform_values",
        ),
        (
            "parameters: {train.lr: {distribution: log_uniform_values, min: -9, max: -1}}",
            r"use log_uniform\.",
        ),
        ("parameters: {augment.blur_sigma_min: {min: 1, max: 3}}", "is above augment"),
    ],
)
def test_refusals_name_the_file_and_the_cause(text, message, tmp_path):
    with pytest.raises(InputError, match=rf"space\.yaml: .*{message}"):
        space_of(tmp_path, text)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"method": "grid"}, "continuous range"),
        ({"depth.channel": False}, "no effect unless"),
        ({"train.epochs": 0}, "epochs is above 0"),
    ],
)
def test_searches_that_make_no_sense(overrides, message, tmp_path):
    with pytest.raises(InputError, match=message):
        space_of(tmp_path, DROPOUT, overrides).check_searchable()


def test_trials_that_differ_only_in_a_key_without_effect_are_one(tmp_path):
    text = (
        "parameters: {depth.channel: {values: [false, true]}, depth.dropout: {values: [0, .2, .5]}}"
    )
    space = space_of(tmp_path, text)
    space.check_searchable()
    assert (space.run_cap, len(space.data_variants)) == (4, 2)


def test_set_wins_over_the_file_and_the_demo(tmp_path):
    overrides = {"depth.dropout": 0.1, "train.epochs": 5, "run_cap": 9, "early_terminate": None}
    space = space_of(tmp_path, DROPOUT, overrides, demo=True)
    config = space.config({})
    assert not space.parameters and (config.depth.dropout, config.train.epochs) == (0.1, 5)
    assert space.strategy.run_cap == 9 and space.strategy.early_terminate.rungs(1000) == []
    assert (config.data.source, config.depth.source) == ("scenes", "scenes")
    on_photos = space_of(tmp_path, DROPOUT, {"data.source": "photos"}, demo=True).config({})
    assert (on_photos.data.source, on_photos.depth.source) == ("photos", "dpt")

    stopping = space_of(tmp_path, DROPOUT, {"early_terminate.eta": 2}).strategy.early_terminate
    assert stopping.rungs(500) == [100, 200, 400]


def test_a_resolved_space_reads_back_the_same(tmp_path):
    text = """
        recipe: imagenet100
        early_terminate: {min_iter: 2}
        parameters:
          train.lr: {distribution: log_uniform, min: -3, max: 0}
          train.batch_size: {distribution: log_uniform_values, min: 8, max: 64}
          train.epochs: {min: 1, max: 9}
          train.schedule: {values: [cosine, step], probabilities: [0.25, 0.75]}
        """
    resolved = space_of(tmp_path, text).as_yaml()
    assert space_of(tmp_path, yaml.safe_dump(resolved, sort_keys=False)).as_yaml() == resolved


def test_recipes_have_the_published_constants():
    def row(config):
        train, sizes = config.train, (config.model.backbone, config.data.crop_size)
        return *sizes, train.epochs, train.batch_size, train.lr, train.weight_decay, train.schedule

    assert {name: row(make_config({}, recipe=name)) for name in RECIPES if name != "demo"} == {
        "imagenette": ("resnet18", 128, 800, 256, 0.06, 5e-4, "cosine"),
        "depth-study-imagenette": ("resnet18", 128, 800, 256, 0.06, 5e-4, "cosine"),
        "imagenet100": ("resnet18", 224, 200, 256, 0.2, 1e-4, "cosine"),
        "depth-study-imagenet100": ("resnet18", 224, 200, 256, 0.2, 1e-4, "cosine"),
        "moco-imagenet": ("resnet50", 224, 200, 256, 0.03, 1e-4, "step"),
        "augmentation-study": ("resnet50", 224, 200, 256, 0.03, 1e-4, "step"),
    }


def test_the_docs_cover_every_key():
    assert (ROOT / "docs/settings.md").read_text() == reference_page() + "\n", "run `make docs`"
    page = (ROOT / "docs/search-spaces.md").read_text()
    assert [key for key in STRATEGY_KEYS if key.rpartition(".")[2] not in page] == []
    assert all(
        key.parse(key.field.default) == key.field.default for key in declared_keys().values()
    )
