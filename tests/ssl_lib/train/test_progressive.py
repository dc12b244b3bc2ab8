"""Progressive resolution: `train.start_size`."""

import json

import numpy as np
import pandas as pd
import pytest

from ssl_lib.config.settings import Train
from ssl_lib.train.schedule import Schedule
from sweep.planning.request import Request
from tests.support.samples import SCENES, TINY, batch_of, figures, sweep_here, trial_of, write

GROWING = SCENES | {"train.start_size": 0.4, "data.image_size": 40, "data.crop_size": 40}


def sizes(start, full, steps):
    schedule = Schedule(Train(start_size=start, epochs=steps), 256)
    return [schedule.crop_size(step, full) for step in range(steps)]


def test_each_quarter_of_the_steps_has_its_size():
    assert sizes(0.5, 128, 8) == [64, 64, 88, 88, 104, 104, 128, 128]
    assert sizes(1, 37, 5) == [37] * 5


@pytest.mark.parametrize("seed", range(20))
def test_views_only_grow_and_end_at_full_size(seed):
    rng = np.random.default_rng(seed)
    full = int(rng.integers(16, 300))
    each = sizes(rng.uniform(0.01, 1), full, int(rng.integers(1, 30)))
    assert each == sorted(each) and each[0] >= 16 and each[-1] == full


def test_a_trial_trains_on_those_sizes_and_resumes_exactly(shared_cache, tmp_path):
    whole = trial_of("scenes", shared_cache, tmp_path / "whole", GROWING)
    indices = whole.schedule.batches(1)[0]
    assert [batch_of(whole, indices, n).keys[0].shape[-1] for n in range(6)] == [
        16,
        24,
        24,
        32,
        40,
        40,
    ]
    list(whole.run())
    next(trial_of("scenes", shared_cache, tmp_path / "parts", GROWING).run())
    resumed = trial_of("scenes", shared_cache, tmp_path / "parts", GROWING)
    assert list(resumed.run()) == [2] and figures(resumed) == figures(whole)


def test_results_name_it(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "disabled")
    brief = {"data.limit": 16, "train.epochs": 1, "eval.finalists": 0}
    space = write(tmp_path / "s.yaml", json.dumps({"config": TINY | GROWING | brief}).encode())
    sweep_here(Request(space, "scenes", tmp_path / "out", tmp_path / "cache"))
    assert "progressive resolution from 40%" in capsys.readouterr().out
    assert pd.read_csv(tmp_path / "out/results.csv")["train.start_size"].tolist() == [0.4]
    assert "progressive, from 40%" in (tmp_path / "out/report.md").read_text()
