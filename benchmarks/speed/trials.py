"""The driver's own time, as the trials grow tenfold: proposing, pruning, recording and reporting.

The trials are made-up curves that take no time, and neither Ray nor W&B runs.
"""

import contextlib
import io
import os
import tempfile
import time
from typing import ClassVar
from unittest.mock import patch

import numpy as np

from benchmarks.speed.bench import Bench, filled
from benchmarks.speed.figures import heading, ratios, show
from ssl_lib.train.history import LAST
from sweep.pipeline.execute import execute_sweep
from sweep.pipeline.executors import LocalExecutor
from sweep.planning.plan import make_plan
from sweep.planning.request import Request
from sweep.records.trials import trial_folder
from sweep.search.search import Search
from sweep.search.worker import TrialUpdate

FEW, MANY = 100, 1000
SETTINGS = {"data.limit": 48, "depth.channel": True, "eval.finalists": 0, "baseline": None}


def measure(bench: Bench) -> None:
    heading("Ten times the trials")
    seconds(bench, 2)  # imports
    few, many = ([seconds(bench, n) for _ in range(bench.rounds)] for n in (FEW, MANY))
    for count, each in (FEW, few), (MANY, many):
        show(
            f"the driver's time for each of {count:,}", [1e3 * x / count for x in each], "{:.0f} ms"
        )
    show("its time in all", ratios(many, few), "{:.1f}×", most=MANY / FEW)
    show("one of the last 100 decisions", MadeUpTrials.decisions[-100:], "{:.3f} s", most=1)


def seconds(bench: Bench, trials: int) -> float:
    quiet = contextlib.redirect_stdout(io.StringIO())
    with tempfile.TemporaryDirectory() as out, quiet, patch.dict(os.environ, WANDB_MODE="disabled"):
        request = Request("dropout", None, out, bench.cache, SETTINGS | {"run_cap": trials}, True)
        filled(make_plan(request, request.load_space()).data.catalog)
        started = time.perf_counter()
        execute_sweep(request, lambda plan, *_: contextlib.nullcontext(MadeUpTrials(plan.data)))
        return time.perf_counter() - started


class MadeUpTrials(LocalExecutor):
    decisions: ClassVar[list[float]] = []  # the seconds that each took

    def run_trials(self, search: Search) -> None:
        rng = np.random.default_rng(0)
        while (started := time.perf_counter()) and (record := search.start_next()):
            self.decisions.append(time.perf_counter() - started)
            trial_folder(search.out, record.trial).write(LAST, b"")  # to be promoted from
            level = 0.6 - (record.params["depth.dropout"] - 0.3) ** 2
            for epoch in 3, 6, 9:
                row = {
                    "epoch": epoch,
                    "knn_top1": level + rng.normal(0, 0.02),
                    "images_per_second": 1,
                }
                if record.status == "running" and epoch > record.epochs:
                    search.report(record, TrialUpdate(1, epoch, [*record.history, row]))
            if record.status == "running":
                search.report(record, TrialUpdate(outcome="completed"))
