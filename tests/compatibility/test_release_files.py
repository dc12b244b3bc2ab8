"""The files that the release wrote still open, and its interrupted work carries on."""

import re
import shutil
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import yaml
from PIL import Image

import ssl_lib
import sweep

from . import stored
from .stored import LIVE_CHANNELS, METHODS, RELEASE, invoke, read_header, read_json, read_rows

EXPECTED = read_json(RELEASE / "expected.json")
INTERFACE = read_json(RELEASE / "interface.json")


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    """Unpacks archives into the working directory, where their relative paths hold."""
    shutil.copy(RELEASE / "barlow_twins.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    return lambda *archives: stored.unpack(tmp_path, *archives)


def fingerprints(*patterns):
    """A file that is written again gets another fingerprint, even if its content is the same."""
    files = [path for pattern in patterns for path in Path().glob(pattern)]
    assert files, patterns
    return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in files}


def assert_carried_on(history, before, expected):
    """The earlier rows must be the stored ones. Their speeds show that they were not remade."""
    assert 0 < len(before) < len(history)
    assert history[: len(before)] == before
    assert_close_histories(history, expected)


def assert_close_histories(history, expected):
    assert len(history) == len(expected)
    for row, wanted in zip(history, expected, strict=True):
        assert {name: row[name] for name in wanted} == pytest.approx(wanted, rel=1e-3, abs=1e-4)


def assert_features(features, name):
    expected = torch.zeros(len(stored.photos()), 512)
    expected[:, :LIVE_CHANNELS] = torch.tensor(EXPECTED["features"][name])
    torch.testing.assert_close(features, expected, rtol=1e-4, atol=1e-5)


def assert_cache_was_reused(summary, *stages):
    assert not any(counts["computed"] for counts in summary["cache"].values())
    assert all(summary["cache"][stage]["reused"] for stage in stages)


def test_the_public_names_and_signatures_remain():
    """A function may gain parameters after the release's, if they are optional."""
    assert set(INTERFACE["names"]) <= set(stored.public_names())
    for name in INTERFACE["names"]:
        package, _, attribute = name.partition(".")
        assert hasattr({"ssl_lib": ssl_lib, "sweep": sweep}[package], attribute)
    for name, parameters in stored.public_signatures().items():
        released = INTERFACE["signatures"][name]
        assert parameters[: len(released)] == released, name
        assert all("=" in each for each in parameters[len(released) :]), name


def test_the_commands_and_their_flags_remain():
    commands = stored.public_commands()
    for name, words in INTERFACE["commands"].items():
        assert set(words) <= set(commands[name]), name


@pytest.mark.parametrize("method", INTERFACE["settings"])
def test_every_setting_can_still_be_read_and_set(method):
    config = ssl_lib.make_config({"ssl.method": method})
    settings = {key: attrgetter(key)(config) for key in INTERFACE["settings"][method]}
    again = ssl_lib.make_config({"ssl.method": method} | settings)
    assert {key: attrgetter(key)(again) for key in settings} == settings


@pytest.mark.parametrize("method", METHODS)
def test_an_interrupted_trial_carries_on_from_its_checkpoint(method, unpack):
    unpack("inputs", "cache", f"trial-{method}")
    trial = Path(f"trial-{method}/trials/0000")
    before = read_header(trial / "last.safetensors")["history"]
    invoke(stored.TRAIN.format(method))

    record = read_json(trial / "trial.json")
    assert record["status"] == "completed"
    assert_carried_on(record["history"], before, EXPECTED["trials"][method])


@pytest.mark.slow
def test_an_interrupted_sweep_carries_on_as_the_release_would(unpack):
    unpack("inputs", "cache", "interrupted")
    kept = "cache/**/*.parquet", "interrupted/trials/0000/*.safetensors"
    files, first = fingerprints(*kept), read_json("interrupted/trials/0000/trial.json")
    before = read_header("interrupted/trials/0001/last.safetensors")["history"]
    summary = sweep.run_sweep("interrupted.yaml", out="interrupted", cache="cache")

    assert summary["status"] == "complete"
    assert_cache_was_reused(summary, "images", "depth", "views")
    assert fingerprints(*kept) == files
    assert read_json("interrupted/trials/0000/trial.json")["history"] == first["history"]

    expected, trials = EXPECTED["interrupted"], stored.read_trials("interrupted")
    resumed = read_json("interrupted/trials/0001/trial.json")["history"]
    assert_carried_on(resumed, before, expected["trials"]["0001"]["history"])
    assert trials.keys() == expected["trials"].keys()
    for name, wanted in expected["trials"].items():
        assert trials[name]["params"] == pytest.approx(wanted["params"]), name
        assert trials[name]["status"] == wanted["status"], name
        assert_close_histories(trials[name]["history"], wanted["history"])
    assert summary["best"]["trial"] == expected["best"]["trial"]
    assert stored.read_figures("interrupted") == pytest.approx(
        expected["figures"], abs=stored.ONE_IMAGE
    )


@pytest.mark.slow
def test_a_finished_sweep_does_nothing_again(unpack):
    unpack("inputs", "cache", "finished")
    kept = "cache/**/*.parquet", "finished/**/*.safetensors", "finished/confirm/**/*.json"
    files, best = fingerprints(*kept), read_json("finished/summary.json")["best"]
    trials, figures = stored.read_trials("finished"), stored.read_figures("finished")
    intervals = read_rows("finished/intervals.parquet")
    for derived in "summary.json", "final.parquet", "intervals.parquet":
        Path("finished", derived).unlink()
    invoke(stored.RUN_FINISHED)

    summary = read_json("finished/summary.json")
    assert (summary["status"], summary["best"]) == ("complete", best)
    assert_cache_was_reused(summary, "images", "depth", "corruptions")
    assert fingerprints(*kept) == files
    assert stored.read_trials("finished") == trials
    assert stored.read_figures("finished") == figures
    for row, wanted in zip(read_rows("finished/intervals.parquet"), intervals, strict=True):
        assert {name: row[name] for name in wanted} == pytest.approx(wanted)


@pytest.mark.slow
def test_evaluate_adds_a_corruption_with_the_stored_encoders_and_probes(unpack):
    unpack("inputs", "cache", "finished")
    kept = "cache/**/*.parquet", "finished/**/*.safetensors", "finished/**/transfer.json"
    files, before = fingerprints(*kept), stored.read_figures("finished")
    invoke(stored.EVALUATE)

    figures = stored.read_figures("finished")
    assert fingerprints(*kept) == files
    assert_cache_was_reused(read_json("finished/summary.json"), "images", "depth", "corruptions")
    assert before.items() < figures.items()
    assert figures == pytest.approx(EXPECTED["evaluated"])


def test_the_stored_sweeps_are_recognised_without_starting_ray(unpack):
    unpack("inputs", "cache", "interrupted", "finished")
    for command in stored.RUN_INTERRUPTED, stored.RUN_FINISHED, stored.EVALUATE:
        invoke(f"{command} --dry-run")


@pytest.mark.parametrize("out", ["finished", "interrupted"])
def test_the_report_is_rebuilt_from_the_folder_alone(out, unpack):
    def within_the_scale(found):
        """An interval that leaves it is now given by its ends."""
        mean, half = map(float, found.groups())
        return found[0] if half < mean < 100 - half else found[1]

    def numbers():
        text = re.sub(r"([\d.]+) ± ([\d.]+)", within_the_scale, Path(out, "report.md").read_text())
        return set(re.findall(r"\d+\.\d+", text))

    unpack(out)
    released = numbers()
    Path(out, "report.md").unlink()
    invoke(f"report {out}")

    assert released and released <= numbers()
    assert ("over the seeds only" in Path(out, "report.html").read_text()) == (out == "finished")
    assert read_json(f"{out}/summary.json")["best"]["trial"] in Path(out, "report.html").read_text()


def test_a_finished_sweep_exports_what_the_release_exported(unpack):
    unpack("inputs", "finished", "export")
    invoke("export finished --to again")
    invoke("export finished --to rgb --rgb")

    released, again = Path("export"), Path("again")
    weights = [
        safetensors.torch.load_file(each / "model.safetensors") for each in (again, released)
    ]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert read_json(released / "config.json").items() <= read_json(again / "config.json").items()
    settings = [yaml.safe_load((each / "settings.yaml").read_text()) for each in (again, released)]
    assert all(section.items() <= settings[0][k].items() for k, section in settings[1].items())
    assert_features(ssl_lib.load_encoder("rgb").embed(stored.photos()), "rgb")


@pytest.mark.parametrize("source", ["export", "finished"])
def test_a_stored_encoder_gives_the_release_s_features(source, unpack):
    unpack("inputs", source)
    encoder = ssl_lib.load_encoder(source)
    maps = [np.array(Image.open(Path("maps", each.name))) for each in stored.photos()]
    assert (encoder.width, encoder.channels) == (512, 4)
    assert_features(encoder.embed(stored.photos(), maps), "with_depth")

    invoke(stored.EMBED.format(source))
    rows = read_rows("features.parquet")
    assert [row["path"] for row in rows] == [each.name for each in stored.photos()]
    assert_features(torch.tensor([row["embedding"] for row in rows]), "embed")


def test_an_interrupted_fine_tuning_carries_on_from_its_checkpoint(unpack):
    unpack("export", "fine-tuning")
    before = read_header("fine-tuning/last.safetensors")["history"]
    invoke(stored.FINE_TUNE.format("fine-tuning"))

    state, expected = read_json("fine-tuning/transfer.json"), EXPECTED["fine_tuning"]
    assert state["status"] == "completed"
    assert_carried_on(state["history"], before, expected["history"])
    assert state["figures"] == pytest.approx(expected["figures"], abs=1e-3)
    assert not list(Path("fine-tuning").glob("*.damaged"))


def test_a_finished_fine_tuning_is_recognised_and_not_repeated(unpack):
    unpack("export", "fine-tuned")
    kept = "fine-tuned/last.safetensors", "fine-tuned/transfer.json"
    files, state = fingerprints(*kept), read_json("fine-tuned/transfer.json")
    printed = invoke(stored.FINE_TUNE.format("fine-tuned"))

    assert fingerprints(*kept) == files
    assert state.items() <= read_json("fine-tuned/transfer.json").items()
    assert f"{100 * state['figures']['miou']:.1f}" in printed
