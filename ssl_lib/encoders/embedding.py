"""`embed`: the features of a source's images, streamed into one Parquet file."""

import json
import os
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ssl_lib.caches.catalog import Skipped, describe_skipped, downloads_folder
from ssl_lib.caches.stages.scene_depth import exact_disparity
from ssl_lib.config.settings import Data, Depth
from ssl_lib.data.decode import Unreadable, decode
from ssl_lib.data.folders import IMAGE_SUFFIXES, image_item
from ssl_lib.data.items import Item
from ssl_lib.data.sources import BUILT_IN, list_path, list_source
from ssl_lib.device.precision import default_device
from ssl_lib.errors import InputError, StorageError
from ssl_lib.geometry.own_maps import find_maps
from ssl_lib.io.addresses import full_address, info, local_path, storage_errors
from ssl_lib.io.storage import Folder
from ssl_lib.pretrained.encoder import AT_ONCE, Encoder
from ssl_lib.pretrained.stored import StoredEncoder

ROWS_PER_GROUP = 4096


class Embedding:
    """The constructor lists the images, and finds their depth maps or the depth model."""

    def __init__(self, stored: StoredEncoder, data: Data, depth: Depth, cache: Folder) -> None:
        self.encoder, self.data = Encoder(stored, depth).to(default_device()), data
        self.depth = depth if stored.has_depth else None
        self.items = every_image(data, cache)
        self.skipped: list[Skipped] = []
        self.metadata: dict[str, Any] = {"encoder": stored.path, "data": data.source, "depth": None}
        if self.depth and depth.source == "dpt":
            weights = self.encoder.dpt_weights
            model = {"model": weights.name, "revision": weights.revision}
            self.metadata["depth"] = {"source": "dpt", **model, "input_size": depth.input_size}
        elif self.depth and depth.from_folder:
            files = find_maps(local_path(depth.source, "depth.source"), self.items)
            self._maps = {file.photo: file for file in files}
            self.metadata["depth"] = {"source": "given"}
        elif self.depth:
            if data.source != "scenes":
                raise InputError("depth.source: scenes knows only the depth of --data scenes.")
            self.metadata["depth"] = {"source": "scenes"}

    def write(self, path: Path) -> Iterator[int]:
        """Yields the number of images in each batch. The file appears whole, or not at all."""
        columns = {"path": pa.string(), "embedding": pa.list_(pa.float32(), self.encoder.width)}
        schema = pa.schema(columns, {"ssl_sweep": json.dumps(self.metadata)})
        partial = path.with_name(f".{uuid.uuid4().hex}.partial")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with storage_errors(path), pq.ParquetWriter(partial, schema) as file:
                for start in range(0, len(self.items), ROWS_PER_GROUP):
                    batches = []
                    for items in in_batches(self.items[start : start + ROWS_PER_GROUP]):
                        batches += self._embedded(items, schema)
                        yield len(items)
                    file.write_table(pa.Table.from_batches(batches, schema))
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def _embedded(self, items: list[Item], schema: pa.Schema) -> list[pa.RecordBatch]:
        with ThreadPoolExecutor() as pool:
            results = list(zip(items, pool.map(self._prepared, items), strict=True))
        self.skipped += [Skipped(path=x.name, reason=r) for x, r in results if isinstance(r, str)]
        if len(self.skipped) > self.data.max_skipped * len(self.items):
            raise InputError(
                f"More of the {len(self.items)} images cannot be read than data.max_skipped allows "
                f"({self.data.max_skipped:.0%}): {describe_skipped(self.skipped)}."
            )
        if not (ready := [(x.name, r) for x, r in results if not isinstance(r, str)]):
            return []
        features = self.encoder.of_prepared([prepared for _, prepared in ready]).numpy()
        vectors = pa.FixedSizeListArray.from_arrays(features.ravel(), self.encoder.width)
        return [pa.record_batch([pa.array([name for name, _ in ready]), vectors], schema)]

    def _prepared(self, item: Item) -> dict[str, Any] | str:
        """The prepared image, or the reason why it cannot be read."""
        try:
            image = decode(item.origin.read())
        except StorageError:
            raise
        except (Unreadable, OSError) as error:
            return getattr(error, "strerror", None) or str(error)
        return self.encoder.prepare(image, self._disparity(item))

    def _disparity(self, item: Item) -> np.ndarray | None:
        if self.depth is None or self.depth.source == "dpt":
            return None
        if not self.depth.from_folder:
            return exact_disparity(item)
        try:
            return self._maps[item].disparity(self.depth.larger_is_nearer)
        except Unreadable as error:
            raise InputError(f"depth.source: {self._maps[item].path}: {error}.") from None


def every_image(data: Data, cache: Folder) -> list[Item]:
    """All of the source's images, whatever their split or class."""
    if data.source in BUILT_IN:
        return list_source(data, downloads_folder(cache)).items
    folder, name = os.path.split(address := full_address(data.source, "--data"))
    if os.path.splitext(name)[1].lower() in IMAGE_SUFFIXES and info(address).is_file:
        return [image_item(folder, (name,), None, "unlabelled", None)]
    return list_path(address, "--data", data, labelled=False).items


def in_batches(items: list[Item]) -> list[list[Item]]:
    return [items[start : start + AT_ONCE] for start in range(0, len(items), AT_ONCE)]
