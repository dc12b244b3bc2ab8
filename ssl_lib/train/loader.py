"""Makes each step's batch: the host reads and draws, and the device does the rest."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ssl_lib.augment.augmenter import Augmenter, AugmentParams
from ssl_lib.augment.batch import Batch
from ssl_lib.augment.transforms.base import per_image
from ssl_lib.caches.arrays import MethodRows
from ssl_lib.caches.device_arrays import DeviceArray, DeviceDataset
from ssl_lib.caches.streams import read_ahead
from ssl_lib.caches.view_arrays import Views3d
from ssl_lib.config.settings import Config
from ssl_lib.device.upload import Array, Packed, pack
from ssl_lib.train.schedule import CAMERAS, Schedule
from ssl_lib.train.view_sources import resized, view_source

STEPS_AHEAD = 3  # how far the reading thread may run ahead of the launching thread


class StepInputs(NamedTuple):
    """All that differs from one step to the next."""

    source: Any  # as the view source has read it
    views: list[AugmentParams]
    labels: Array | None
    cached: dict[str, Array]
    # If some views are cut from the photos: those as they were read, and which views (crops, N).
    photos: tuple[list[Array], Array] | None = None


Inputs = Packed[StepInputs]


class BatchLoader:
    def __init__(
        self,
        config: Config,
        schedule: Schedule,
        photos: DeviceDataset,
        views: Views3d | None,
        labels: np.ndarray | None = None,
        method_rows: Iterable[MethodRows] = (),
    ) -> None:
        """`labels` and `method_rows` are what the method is given beside the views."""
        self.schedule, self.photos, self.device = schedule, photos, photos.device
        cap = config.data.disk_cap
        self.source = view_source(config.views, views, photos.images, cap)
        self.base_prob = config.views.base_prob if views else None
        self.base_on_photo = bool(views) and config.views.base_on == "photo"
        self.side = photos.images.side if self.base_on_photo or not views else views.size
        self.augmenter, self.labels = Augmenter.of(config), labels
        self.cached = {x.stage: DeviceArray(x.unpack(cap), self.device) for x in method_rows}

    def read(self, indices: np.ndarray, step: int, size: int | None = None) -> Inputs:
        """The host's half, which is a function of the seed and the step.

        `size` replaces the side that the schedule gives the views at this step.
        """
        size = size or self.schedule.crop_size(step, self.augmenter.size)
        augmenter = replace(self.augmenter, size=self.augmenter.in_whole_patches(size))
        rng, cameras = self.schedule.rng(step), self.schedule.rng(step, CAMERAS)
        recoloured = np.ones((augmenter.crops, len(indices)), bool)
        if self.base_prob is not None:
            recoloured = cameras.random(recoloured.shape) < self.base_prob
        aspects, side = self.photos.aspects[indices], self.side
        inputs = StepInputs(
            self.source.read(indices, augmenter.crops, cameras),
            [augmenter.draw(rng, aspects, side, *each) for each in enumerate(recoloured)],
            None if self.labels is None else self.labels[indices],
            {stage: array.read(indices) for stage, array in self.cached.items()},
            (self.photos.images.read(indices), recoloured) if self.base_on_photo else None,
        )
        return pack(inputs, self.device)

    def batch(self, uploaded: Inputs) -> Batch:
        """The device's half."""
        inputs = uploaded.unpack()
        batch = self.augmenter.apply(self.uncropped(inputs), inputs.views)
        rows = {stage: self.cached[stage].rows(each) for stage, each in inputs.cached.items()}
        return replace(batch, labels=inputs.labels, cached=rows)

    def uncropped(self, inputs: Any) -> list[Tensor]:
        """The pictures that each view is cut from, given `StepInputs` that are on the device."""
        pictures = self.source.images(inputs.source, len(inputs.views))
        if inputs.photos is None:
            return pictures
        read, is_photo = inputs.photos
        photos = self.photos.images.rows(read)
        return [
            photos.where(per_image(chosen), resized(view, self.side))
            for view, chosen in zip(pictures, is_photo, strict=True)
        ]

    def load(self, batches: Iterable[np.ndarray], first_step: int) -> Generator[Inputs, None, None]:
        """The inputs of consecutive steps, on the device."""
        steps = ((indices, step) for step, indices in enumerate(batches, first_step))
        if self.device.type == "cuda":
            return self._prefetch(steps)
        streamed = [self.source.is_streamed, *(each.is_streamed for each in self.cached.values())]
        if any(streamed) or (self.base_on_photo and self.photos.images.is_streamed):
            return self._read_ahead(steps)
        return (self.read(*each).to(self.device) for each in steps)

    def _read_ahead(self, steps: Iterator[tuple[np.ndarray, int]]) -> Generator[Inputs, None, None]:
        with closing(read_ahead(lambda each: self.read(*each), steps)) as read:
            yield from (inputs.to(self.device) for inputs in read)

    def _prefetch(self, steps: Iterator[tuple[np.ndarray, int]]) -> Generator[Inputs, None, None]:
        """Reads on a thread and uploads on a stream of their own, while earlier steps run."""
        main, side = torch.cuda.current_stream(), side_stream(torch.cuda.current_device())

        def read_after(uploaded: torch.cuda.Event, indices: np.ndarray, step: int) -> Inputs:
            uploaded.synchronize()  # or pinned memory would pile up while the GPU lags behind
            return self.read(indices, step)

        with ThreadPoolExecutor(1, "batch-reader") as reader:
            coming: deque[Future[Inputs]] = deque(
                reader.submit(self.read, *each) for each in islice(steps, STEPS_AHEAD)
            )
            side.wait_stream(main)
            while coming:
                with torch.cuda.stream(side):
                    # The previous step's inputs are held until here.
                    inputs = coming.popleft().result().to(self.device)
                if following := next(steps, None):
                    coming.append(reader.submit(read_after, side.record_event(), *following))
                main.wait_stream(side)
                side.wait_stream(main)  # or the next might land where the last step still reads
                yield inputs


@cache
def side_stream(device: int) -> torch.cuda.Stream:
    """Made once for each device, because torch keeps a pool of memory for each stream."""
    return torch.cuda.Stream(device)
