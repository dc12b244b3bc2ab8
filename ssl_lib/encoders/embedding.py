"""`embed`: the features of a source's images, streamed into one Parquet file."""

import json
import os
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ssl_lib.caches.catalog import describe_skipped, downloads_folder
from ssl_lib.caches.stages.scene_depth import exact_disparity
from ssl_lib.config.pixel_format import PHOTOS, PixelFormat
from ssl_lib.config.settings import Data, Depth
from ssl_lib.data.decode import Unreadable
from ssl_lib.data.files import IMAGE_SUFFIXES, ImageFile, suffix_of
from ssl_lib.data.folders import list_unlabelled
from ssl_lib.data.formats.reading import read_raster
from ssl_lib.data.inspection import InspectedImages, surveyed
from ssl_lib.data.items import Item, Listing, Skipped
from ssl_lib.data.sources import BUILT_IN, COLUMNS, hashes_of, list_path, list_source
from ssl_lib.data.survey import check_fit, check_scale, choose_bands, notes_on_frames
from ssl_lib.device.precision import default_device
from ssl_lib.errors import InputError, StorageError
from ssl_lib.geometry.own_maps import find_maps
from ssl_lib.io.addresses import full_address, info, storage_errors
from ssl_lib.io.hashes import Hashes
from ssl_lib.io.storage import Folder
from ssl_lib.pretrained.encoder import AT_ONCE, Encoder
from ssl_lib.pretrained.stored import StoredEncoder

ROWS_PER_GROUP = 4096


class Embedding:
    """The constructor lists the images, and finds their depth maps or the depth model."""

    def __init__(self, stored: StoredEncoder, data: Data, depth: Depth, cache: Folder) -> None:
        hashes = hashes_of(data, cache)
        self.listing, self.data = every_image(data, cache, hashes), data
        self.items, self.notes = self.listing.items, self.listing.notes
        self.pixels = self._pixel_format(stored.preprocessing.pixels, hashes)
        self.encoder = Encoder(stored.reading(self.pixels), depth).to(default_device())
        self.depth = depth if stored.has_depth else None
        self.skipped: list[Skipped] = []
        self.metadata: dict[str, Any] = {"encoder": stored.path, "data": data.source, "depth": None}
        self.metadata["pixels"] = self.pixels.as_json()
        if self.depth and depth.source == "dpt":
            weights = self.encoder.dpt_weights
            model = {"model": weights.name, "revision": weights.revision}
            self.metadata["depth"] = {"source": "dpt", **model, "input_size": depth.input_size}
        elif self.depth and depth.from_folder:
            files = find_maps(depth.source, self.items)
            self._maps = {file.photo: file for file in files}
            self.metadata["depth"] = {"source": "given"}
        elif self.depth:
            if data.source != "scenes":
                raise InputError("depth.source: scenes knows only the depth of --data scenes.")
            self.metadata["depth"] = {"source": "scenes"}

    def _pixel_format(self, own: PixelFormat, hashes: Hashes) -> PixelFormat:
        """The encoder's own. Only what that lacks, or what the user sets, comes from the images."""
        data, images = self.data, InspectedImages(self.items, hashes)
        pixels = own
        if data.bands or own == PHOTOS:
            chosen = choose_bands(images.headers, data)
            if chosen.channels != own.channels:
                raise InputError(
                    f"This encoder takes {own.kind}, and these images are {chosen.kind}. "
                    f"List {own.channels} of their bands in data.bands."
                )
            pixels = replace(own, bands=chosen.bands, is_every_band=chosen.is_every_band)
            pixels = replace(pixels, count=chosen.count)
        check_fit(pixels, images.headers)
        self.notes += notes_on_frames(images.headers)
        if pixels.low and not data.range:
            self.notes += check_scale(pixels, surveyed(images.items, images.headers))
        if images.are_photos or (pixels.low and not data.range):
            return pixels
        pixels, notes = images.measured(pixels, images.items, data)
        self.notes += notes
        if pixels.low and not data.range:
            self.notes.append(
                "This encoder has no scale for images of more than 8 bits, so one has been found "
                "from these. To embed others alike, give it as data.range."
            )
        return pixels

    def write(self, path: Path) -> Iterator[int]:
        """Yields the number of images in each batch. The file appears whole, or not at all."""
        columns = {"path": pa.string(), "embedding": pa.list_(pa.float32(), self.encoder.width)}
        columns |= dict.fromkeys(("label", "split", "group"), pa.string())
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
        if not (ready := [(x, r) for x, r in results if not isinstance(r, str)]):
            return []
        features = self.encoder.of_prepared([prepared for _, prepared in ready]).numpy()
        vectors = pa.FixedSizeListArray.from_arrays(features.ravel(), self.encoder.width)
        has_splits = self.listing.has_splits
        rows = [(x.name, x.label, x.split if has_splits else None, x.group) for x, _ in ready]
        paths, *others = (pa.array(column, pa.string()) for column in zip(*rows, strict=True))
        return [pa.record_batch([paths, vectors, *others], schema)]

    def _prepared(self, item: Item) -> dict[str, Any] | str:
        """The prepared image, or the reason why it cannot be read."""
        try:
            return self.encoder.prepare(item.origin.read(), self._disparity(item))
        except StorageError:
            raise
        except (Unreadable, OSError) as error:
            return getattr(error, "strerror", None) or str(error)

    def _disparity(self, item: Item) -> np.ndarray | None:
        if self.depth is None or self.depth.source == "dpt":
            return None
        if not self.depth.from_folder:
            return exact_disparity(item)
        read_raster(item.origin.read())  # a damaged image is skipped, whatever its map is like
        try:
            return self._maps[item].disparity(self.depth.larger_is_nearer)
        except (Unreadable, OSError) as error:
            raise InputError(f"depth.source: {self._maps[item].path}: {error}.") from None


def every_image(data: Data, cache: Folder, hashes: Hashes) -> Listing:
    """All of the source's images, with the labels, splits and groups that a sweep would read."""
    if data.source in BUILT_IN:
        return list_source(data, downloads_folder(cache), hashes)
    name = os.path.basename(address := full_address(data.source, "--data"))
    file = ImageFile(address)
    if info(address).is_file and (suffix_of(name) in IMAGE_SUFFIXES or file.is_dicom()):
        return list_unlabelled({(name,): file})
    every = list_path(address, "--data", data, hashes, labelled=False)
    try:
        labelled = list_path(address, "--data", data, hashes)
    except InputError as error:
        if data.labels or any(getattr(data, key) for key in COLUMNS):
            raise
        every.notes.append(f"No labels or splits are written. {error}")
        return replace(every, has_splits=False)
    known = {item.name: item for item in labelled.items}
    return replace(labelled, items=[known.get(x.name, x) for x in every.items])


def in_batches(items: list[Item]) -> list[list[Item]]:
    return [items[start : start + AT_ONCE] for start in range(0, len(items), AT_ONCE)]
