"""BYOL on ResNet-18 with the `imagenette` recipe: lightly's three ways, and ours."""

import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice, repeat
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, RandomSampler
from torchvision.datasets import ImageFolder

from benchmarks.speed.bench import CORES
from benchmarks.speed.turns import Turn
from ssl_lib.caches.dataset import Dataset
from ssl_lib.config.settings import Config
from ssl_lib.device.gpu import limit_memory
from ssl_lib.device.heap import keep_freed_memory
from ssl_lib.device.precision import autocast, choose_precision, default_device
from ssl_lib.evaluate.metrics.base import default_metric
from ssl_lib.io.storage import Folder
from ssl_lib.train.schedule import Schedule
from ssl_lib.train.trial import Trial
from sweep.cluster.gpu_sharing import slots_for
from sweep.cluster.resources import Slots, this_machine
from sweep.space.strategy import Resources

EXAMPLE_WORKERS = 8


@dataclass(frozen=True)
class Lightly:
    """None of our code is in its step, and its photos are one endless epoch."""

    photos: Path
    size: int
    batch: int
    steps: int
    tuned: bool = False  # mixed precision, channels-last, cuDNN's fastest kernels and a fused SGD
    workers: int = EXAMPLE_WORKERS
    bare: bool = False  # forward and backward alone, on one batch that is ready
    threads: int | None = None  # of one job among several, which also gets our allocator settings

    def __call__(self) -> Turn:
        from benchmarks.lightly_peer import Byol, byol_views, resnet18

        device = default_device()
        if self.threads:
            prepare(self.threads)
        precision = choose_precision("auto", device) if self.tuned else "fp32"
        layout = torch.channels_last if self.tuned else torch.contiguous_format
        torch.backends.cudnn.benchmark = self.tuned
        model = Byol(resnet18()).to(device, memory_format=layout)
        trained = [each for each in model.parameters() if each.requires_grad]
        optimizer = torch.optim.SGD(trained, 0.06, 0.9, weight_decay=5e-4, fused=self.tuned or None)

        def loaded() -> Iterator[list[Tensor]]:
            folder = ImageFolder(self.photos / "train", byol_views(self.size))
            with warnings.catch_warnings(action="ignore"):  # of more workers than cores
                loader = DataLoader(
                    folder,
                    self.batch,
                    sampler=RandomSampler(folder, num_samples=10**9),
                    num_workers=self.workers,
                    pin_memory=self.tuned and device.type == "cuda",
                )
                loading = iter(loader)
            for views, _ in loading:
                yield [x.to(device, non_blocking=self.tuned, memory_format=layout) for x in views]

        batches = repeat(next(loaded())) if self.bare else loaded()

        def turn() -> int:
            for views in islice(batches, self.steps):
                with autocast(device, precision):
                    loss = model.loss(views) if self.bare else model(views)
                loss.backward()
                if not self.bare:
                    optimizer.step()
                optimizer.zero_grad()
            return self.steps * self.batch

        return turn


@dataclass(frozen=True)
class Ours:
    """A turn is one of the product's own epochs, in a process that is set up as a sweep's are."""

    config: Config
    dataset: Dataset
    steps: int
    threads: int
    bare: bool = False
    gpu_share: float = 1

    def __call__(self) -> Turn:
        prepare(self.threads)
        if default_device().type == "cuda":
            limit_memory(self.gpu_share)
        with tempfile.TemporaryDirectory() as scratch:
            folder, metric = Folder(scratch), default_metric(True)
            trial = Trial(self.config, self.dataset, folder, metric, default_device())
        images = self.steps * trial.schedule.batch_size
        trial.schedule = Cycling(self.config.train, images, len(trial.train))
        first = trial.loader.read(trial.schedule.batches(1)[0], 0)
        ready = trial.loader.batch(first.to(default_device()))

        def turn() -> int:
            if not self.bare:
                trial.train_epoch()
            for _ in range(self.steps * self.bare):
                trial.trainer.backward(ready)
            return images

        return turn


def prepare(threads: int) -> None:
    torch.set_num_threads(threads)
    keep_freed_memory(default_device().type)


def slots_of(config: Config) -> Slots:
    """How a sweep of such trials would use this machine, or one of its GPUs."""
    machine = this_machine()
    return slots_for(Resources(), [config], [replace(machine, gpus=min(1, machine.gpus))], None)


def packed(one: Lightly | Ours, slots: Slots) -> list[Lightly | Ours]:
    """Jobs side by side. On CPUs a loader's workers would only take their own job's cores."""
    job = replace(one, threads=max(1, int(slots.cpus)))
    if isinstance(job, Ours):
        return [replace(job, gpu_share=slots.gpus)] * slots.count
    return [replace(job, workers=CORES // slots.count if slots.gpus else 0)] * slots.count


@dataclass(frozen=True)
class Cycling(Schedule):
    """An epoch of any length from the photos that there are."""

    photos: int

    def batches(self, epoch: int) -> np.ndarray:
        order = np.random.default_rng(epoch).permutation(self.photos)
        return np.resize(order, (self.steps_per_epoch, self.batch_size))
