"""The 800-epoch Imagenette recipe on a GPU, with the photos repeated to Imagenette's counts."""

import tempfile
import time
from dataclasses import replace
from itertools import islice, pairwise

from benchmarks.speed.bench import IMAGENETTE, Bench, repeated
from benchmarks.speed.figures import heading, show
from ssl_lib.device.precision import default_device
from ssl_lib.evaluate.metrics.base import default_metric
from ssl_lib.io.storage import Folder
from ssl_lib.train.trial import Trial

VAL = 3925
MINUTES_ON_AN_H100 = 8


def measure(bench: Bench) -> None:
    heading("The 800-epoch Imagenette recipe")
    if not bench.on_gpu:
        return print("  It is timed only on a GPU.")
    catalog = bench.cached({})
    config, few = catalog.config, catalog.cached_dataset()
    dataset = replace(
        few, train=repeated(few.train, IMAGENETTE), selection=repeated(few.selection, VAL)
    )
    dataset.unpack()

    with tempfile.TemporaryDirectory() as scratch:
        started = time.perf_counter()
        trial = Trial(config, dataset, Folder(scratch), default_metric(True), default_device())
        ends = [time.perf_counter() - started for _ in islice(trial.run(), bench.epochs)]
    every, left = config.eval.every, config.train.epochs - len(ends)
    marks = ends[every - 1 :: every]
    spans = [after - before for before, after in pairwise(marks)]
    show(f"the first {every} epochs, {trial.trainer.gpu_step}", marks[:1], "{:.1f} s")
    show(f"each later {every}, with evaluation and checkpoints", spans, "{:.1f} s")
    totals = [(ends[-1] + left / every * span) / 60 for span in spans]
    name = f"projected from {len(ends)} epochs" if left else "all of it"
    show(name, totals if left else totals[:1], "{:.1f} min", most=MINUTES_ON_AN_H100)
