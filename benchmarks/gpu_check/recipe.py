"""The 800-epoch Imagenette recipe on the kit's photos. It carries on from its last checkpoint."""

import time
import zipfile

from benchmarks.gpu_check.check import REHEARSED, Check, Unfinished
from benchmarks.speed.bench import CORES, filled
from benchmarks.speed.figures import heading, show, warn
from ssl_lib import make_config
from ssl_lib.caches.catalog import Catalog
from ssl_lib.caches.shards import open_cache
from ssl_lib.device.precision import default_device
from ssl_lib.evaluate.metrics.base import default_metric
from ssl_lib.io.storage import Folder
from ssl_lib.train.trial import Trial

MINUTES_ON_AN_H100 = 8
LIGHTLYS_KNN = 88.7  # published, as the best of its evaluations
SHORT = REHEARSED | {"data.limit": 20, "train.epochs": 4, "eval.every": 2}
TIMES = "times.json"  # the seconds from each checkpoint to the next, in all runs so far


def measure(check: Check) -> None:
    heading("BYOL on Imagenette, 800 epochs")
    if not (archive := check.kit / "photos.zip").exists():
        raise FileNotFoundError(f"{archive} is missing; `make gpu-kit` gathers it.")
    if not (photos := check.work / "imagenette").exists():
        with zipfile.ZipFile(archive) as kit:
            kit.extractall(partial := photos.with_suffix(".partial"))
        partial.rename(photos)
    settings = {"data.source": photos, "eval.protocol": "paper"}
    config = make_config(settings | check.pick({}, SHORT | {"train.gpu_step": "compiled"}))
    dataset = filled(Catalog(config, open_cache(check.bench.cache)), CORES).cached_dataset()
    dataset.unpack()

    folder, last = Folder.for_writing(check.work / f"recipe-{check.code}", "--out"), time.time()
    trial = Trial(config, dataset, folder, default_metric(True), default_device())
    times = folder.read_json(TIMES) if folder.has(TIMES) else []
    try:
        for epoch in trial.run():
            if trial.history and trial.history[-1]["epoch"] == epoch:
                times.append(time.time() - last)
                last = time.time()
                folder.write_json(TIMES, times)
                if epoch < config.train.epochs and last + 2 * min(times) > check.deadline:
                    raise Unfinished
    finally:
        report(trial, times)


def report(trial: Trial, times: list[float]) -> None:
    if trial.trainer.why_slower:
        warn(trial.trainer.why_slower)
    if not trial.history:
        return
    epochs, knn = trial.history[-1]["epoch"], [100 * row["knn_top1"] for row in trial.history]
    is_over = epochs == trial.config.train.epochs
    show("training images", [len(trial.train)], "{:,.0f}")
    show("held-out images", [len(trial.selection)], "{:,.0f}")
    show(f"epochs done, {trial.trainer.gpu_step}", [epochs], "{:.0f}")
    show("images a second", [row["images_per_second"] for row in trial.history], "{:,.0f}")
    minutes, most = sum(times) / 60, MINUTES_ON_AN_H100 if is_over else None
    show("with compiling, evaluating and checkpoints", [minutes], "{:.1f} min", most=most)
    show("the last kNN top-1", knn[-1:], "{:.1f}")
    show("the best kNN top-1", [max(knn)], "{:.1f}", least=LIGHTLYS_KNN - 1 if is_over else None)
