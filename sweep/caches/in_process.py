"""Computes a stage's missing images in this process, where Ray is not wanted or not worth it."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from ssl_lib.caches.stages.base import DeviceStage, Stage
from ssl_lib.data.items import Item, in_reading_order


def build_here(stage: Stage, items: list[Item], may_use_gpu: bool) -> Iterator[int]:
    """Yields the number of images in each shard as it is published."""
    if not isinstance(stage, DeviceStage):
        shards = in_shards(items, min(stage.max_shard_items, 512))
        pool = ThreadPoolExecutor(os.cpu_count() if stage.is_thread_safe else 1)
        try:
            yield from (len(x) for x, _ in zip(shards, pool.map(stage.build, shards), strict=True))
        finally:
            pool.shutdown(cancel_futures=True)
        return

    import torch

    from ssl_lib.device.precision import default_device

    device = default_device() if may_use_gpu else torch.device("cpu")
    shards, model = in_shards(items, stage.network_shard[device.type]), stage.load(device)
    with ThreadPoolExecutor(1) as reader:  # decodes the next shard while this one is computed
        coming = reader.submit(stage.inputs, shards[0])
        for shard, following in zip(shards, [*shards[1:], None], strict=True):
            inputs = coming.result()
            if following:
                coming = reader.submit(stage.inputs, following)
            stage.publish(shard, stage.run(shard, inputs, model))
            yield len(shard)


def in_shards(items: list[Item], size: int) -> list[list[Item]]:
    items = in_reading_order(items)
    return [items[start : start + size] for start in range(0, len(items), size)]
