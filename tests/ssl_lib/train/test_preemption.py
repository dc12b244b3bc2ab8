"""A trial that is stopped between two steps carries on as if it had not been."""

import pytest
import torch

from ssl_lib.io import checkpoint, preemption
from ssl_lib.train import trial as trial_module
from ssl_lib.train.history import saved_step
from tests.support.samples import figures, trial_of, write

DRAWING = b"""
import torch
from ssl_lib.methods.byol import Byol

class Drawing(Byol):
    def forward(self, batch):
        return super().forward(batch) * (1 + torch.rand((), device=batch.keys[0].device))
"""
SETTINGS = {"data.limit": 64, "train.epochs": 4, "eval.every": 2}  # 3 steps an epoch


@pytest.fixture(autouse=True)
def unwarned():
    yield
    preemption.warned.clear()


def run_until(trial, steps, then):
    take_step, taken = trial.trainer.step, []

    def counted(*arguments):
        taken.append(loss := take_step(*arguments))
        if len(taken) == steps:
            then()
        return loss

    trial.trainer.step = counted
    list(trial.run())


def test_a_warned_trial_saves_at_once_and_resumes_exactly(shared_cache, tmp_path, device):
    settings = SETTINGS | {"ssl.method": f"{write(tmp_path / 'drawing.py', DRAWING)}:Drawing"}

    def make(name):
        return trial_of("scenes", shared_cache, tmp_path / name, settings, device)

    whole, stops = make("whole"), []
    list(whole.run())
    epoch = whole.schedule.steps_per_epoch
    # Within the first epoch, at its end, just after an evaluation, and within a later epoch.
    for steps in 1, epoch - 1, epoch, 1:
        with pytest.raises(preemption.Preempted):
            run_until(stopped := make("stopped"), steps, preemption.warn)
        preemption.warned.clear()
        stops.append(saved_step(stopped.folder))
    assert stops == [1, epoch, 2 * epoch, 2 * epoch + 1]

    list((stopped := make("stopped")).run())
    assert figures(stopped) == figures(whole)
    for name in "last.safetensors", "best.safetensors":
        ours, theirs = (checkpoint.load(each.folder, name)[0] for each in (stopped, whole))
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def test_a_trial_saves_between_distant_evaluations(shared_cache, tmp_path, monkeypatch):
    def die():
        raise MemoryError

    monkeypatch.setattr(trial_module, "SECONDS_BETWEEN_SAVES", 0)
    with pytest.raises(MemoryError):
        run_until(trial := trial_of("scenes", shared_cache, tmp_path, SETTINGS), 5, die)
    resumed = trial_of("scenes", shared_cache, tmp_path, SETTINGS)
    assert resumed.epoch == 4 // trial.schedule.steps_per_epoch == 1 and not resumed.history


def test_a_warning_interrupts_at_once_where_there_is_nothing_to_save():
    with pytest.raises(KeyboardInterrupt):
        preemption.warn()
