"""Images a second in training, as a share of the bare forward and backward step.

    ssl-sweep cache benchmarks/learning.yaml --data PHOTOS
    python benchmarks/throughput.py benchmarks/learning.yaml --data PHOTOS [--set KEY=VALUE ...]

The bare step has its views ready, and neither an optimiser nor a moving average. Training is the
product's own epoch, on a part of the data. The two take turns, so that they share any noise.
"""

import argparse
import statistics
import tempfile
import time
from dataclasses import replace

import torch

from ssl_lib.caches.catalog import Catalog
from ssl_lib.caches.shards import open_cache
from ssl_lib.evaluate.metrics import default_metric
from ssl_lib.precision import autocast, default_device
from ssl_lib.storage import Folder
from ssl_lib.train.trial import Trial
from sweep.cli import parse_settings
from sweep.plan import Request


def bare_rate(trial: Trial) -> float:
    learner, schedule = trial.learner, trial.schedule
    batch = trial.batch(schedule.batches(1)[0], 0)
    started = time.perf_counter()
    for _ in range(schedule.steps_per_epoch):
        with autocast(learner.device, learner.precision):
            loss = learner.method(batch)
        loss.backward()
        learner.optimizer.zero_grad()
    loss.item()  # waits for the device
    return schedule.steps_per_epoch * schedule.batch_size / (time.perf_counter() - started)


def main(space: str, data: str, cache: str | None, set: list[str], steps: int, rounds: int) -> None:
    config = Request(space, data, settings=parse_settings(set)).load_space().config({})
    dataset, device = Catalog(config, open_cache(cache)).cached_dataset(), default_device()
    with tempfile.TemporaryDirectory() as scratch:
        trial = Trial(config, dataset, Folder(scratch), default_metric(True), device)
    images = min(steps * trial.schedule.batch_size, len(trial.train))
    trial.schedule = replace(trial.schedule, images=images)
    print(f"{device}, {trial.learner.precision}, {torch.get_num_threads()} threads")

    trial.train_epoch()  # warms up
    shares = []
    for _ in range(rounds):
        bare, ours = bare_rate(trial), trial.train_epoch()["images_per_second"]
        shares.append(ours / bare)
        print(f"bare {bare:.1f}/s, training {ours:.1f}/s: {shares[-1]:.1%}", flush=True)
    print(f"median {statistics.median(shares):.1%}, from {min(shares):.1%} to {max(shares):.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("space")
    parser.add_argument("--data", required=True)
    parser.add_argument("--cache")
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--steps", type=int, default=6, help="in each turn")
    parser.add_argument("--rounds", type=int, default=5)
    main(**vars(parser.parse_args()))
