"""Ray Data pipelines that compute a stage's missing images, a shard at a time.

Workers publish each shard themselves, so an interruption loses only the shards in flight.
"""

import logging
import math
import pickle
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ray
from ray.exceptions import RayError

from ssl_lib.caches.stages.base import DeviceStage, Stage
from ssl_lib.data.items import Item, in_reading_order
from ssl_lib.errors import InputError, WorkerLost, describe_error
from sweep.cluster import heartbeats
from sweep.cluster.resources import Node, require_gpu
from sweep.cluster.retries import lost_process_errors

SHARD_BYTES = 2**28  # the most memory that one task's items may take
THREADS_PER_NETWORK = 4  # on CPUs; each copy of DPT takes about 3 GB
SHARD_MINUTES = 120  # after which a shard has hung; the slowest take a few minutes

Batch = dict[str, Any]


def build(stage: Stage, items: list[Item], nodes: list[Node]) -> Iterator[int]:
    """Yields the number of images in each shard as it is published. Raises `WorkerLost`."""
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.execution_options.verbose_progress = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)  # errors are raised here as well
    warnings.filterwarnings("ignore", "`ray_remote_args`")  # `max_retries` has no successor yet

    if isinstance(stage, DeviceStage):
        published = in_actors(stage, items, nodes)
    else:
        workers = sum(node.cpus for node in nodes)
        published = shards_of(items, shard_size(stage, items, workers)).map(
            convert, fn_args=[stage], max_retries=0
        )
    published.set_name(f"cache-{stage.shards.stage}")
    try:
        for batch in published.iter_batches(batch_size=None, prefetch_batches=0):
            yield from batch["images"].tolist()
    except RayError as error:
        cause = error
        while inner := getattr(cause, "cause", None) or cause.__cause__:
            cause = inner
        if isinstance(cause, InputError | OSError):
            raise cause from None
        if isinstance(error, lost_process_errors()):
            raise WorkerLost(str(error)) from None
        raise


def shard_size(stage: Stage, items: list[Item], workers: float) -> int:
    fitting = max(1, int(SHARD_BYTES // stage.item_bytes))
    return min(stage.max_shard_items, fitting, math.ceil(len(items) / workers))


def shards_of(items: list[Item], size: int) -> "ray.data.Dataset":
    """A Ray data set with one row, in a block of its own, for each shard to be made."""
    items = in_reading_order(items)
    rows = [{"items": pickle.dumps(items[at : at + size])} for at in range(0, len(items), size)]
    return ray.data.from_items(rows, override_num_blocks=len(rows))


@contextmanager
def watched(stage: Stage) -> Iterator[None]:
    """Around one step of one shard."""
    with heartbeats.sending(stage.shards.stage, SHARD_MINUTES):
        try:
            yield
        except SystemExit as error:  # in a user's stage; Ray would take it for a lost process
            raise InputError(f"Caching {stage.name} failed: {describe_error(error)}.") from None


def convert(shard: Batch, stage: Stage) -> Batch:
    items = pickle.loads(shard["items"])
    with watched(stage):
        stage.build(items)
    return {"images": len(items)}


def in_actors(stage: DeviceStage, items: list[Item], nodes: list[Node]) -> "ray.data.Dataset":
    """Decodes and encodes in tasks. Between them is an actor for each GPU, or for every few cores.

    A row stays a whole shard. Ray may fuse the first two steps, and then counts an actor's batch in
    the first step's rows: with a row for each image, one actor would be given all the shards.
    """
    gpus = int(sum(node.gpus for node in nodes))
    if gpus:  # its one thread only launches kernels, and reserves nothing
        device, actors, threads, reserved = "cuda", gpus, 1, 0
    else:
        cores = [int(node.cpus) for node in nodes if node.cpus]
        threads = max(1, min(THREADS_PER_NETWORK if stage.has_network else 1, *cores))
        device, actors = "cpu", sum(each // threads for each in cores)
        reserved = threads - 1  # leaves a core free for the tasks that decode and encode
    size = shard_size(stage, items, actors)
    if stage.has_network:
        size = min(size, stage.network_shard[device])
    return (
        shards_of(items, size)
        .map_batches(decode, batch_size=1, batch_format="numpy", fn_args=[stage], max_retries=0)
        .map_batches(
            type(stage.actor_name, (Actor,), {}),  # the dashboard shows its class's name
            batch_size=1,
            batch_format="numpy",
            fn_constructor_args=[stage, device, threads],
            compute=ray.data.ActorPoolStrategy(size=min(actors, math.ceil(len(items) / size))),
            num_gpus=1 if gpus else 0,
            num_cpus=reserved,
            # Ray would retry an out-of-memory task for ever, so the caller counts the retries.
            max_restarts=0,
        )
        .map_batches(encode, batch_size=1, batch_format="numpy", fn_args=[stage], max_retries=0)
    )


def decode(shards: Batch, stage: DeviceStage) -> Batch:
    with watched(stage):
        inputs = stage.inputs(pickle.loads(shards["items"][0]))
    return {**shards, "inputs": [pickle.dumps(inputs)]}


def encode(shards: Batch, stage: DeviceStage) -> Batch:
    items, outputs = (pickle.loads(shards[name][0]) for name in ("items", "outputs"))
    with watched(stage):
        stage.publish(items, outputs)
    return {"images": [len(items)]}


class Actor:
    def __init__(self, stage: DeviceStage, device: str, threads: int) -> None:
        self.stage, self.device, self.threads = stage, device, threads
        self.model: Any = None

    def __call__(self, shards: Batch) -> Batch:
        import torch

        torch.set_num_threads(self.threads)
        if self.device == "cuda":
            require_gpu()
        items, inputs = (pickle.loads(shards[name][0]) for name in ("items", "inputs"))
        with watched(self.stage):
            # Loaded here, because an error in an actor's constructor comes back as a dead actor.
            self.model = self.model or self.stage.load(torch.device(self.device))
            outputs = self.stage.run(items, inputs, self.model)
        return {"items": shards["items"], "outputs": [pickle.dumps(outputs)]}
