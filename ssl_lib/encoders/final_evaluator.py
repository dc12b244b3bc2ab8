"""The final evaluation of a trial's best encoder, which embeds the cached images as it goes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ssl_lib.augment.evaluation_views import probe_view
from ssl_lib.caches.corruption_arrays import CorruptedImages
from ssl_lib.caches.dataset import Dataset
from ssl_lib.caches.device_arrays import DeviceDataset
from ssl_lib.caches.shards import arrays_folder
from ssl_lib.config.settings import Config
from ssl_lib.data.inputs.base import InputLayout
from ssl_lib.device.precision import choose_precision
from ssl_lib.encoders.evaluator import Evaluator, Generators, TestImages
from ssl_lib.evaluate.feature_extractor import FeatureExtractor
from ssl_lib.io import checkpoint
from ssl_lib.io.storage import Folder
from ssl_lib.models.backbone import make_backbone
from ssl_lib.train.history import BEST


class FinalEvaluator(Evaluator):
    def __init__(
        self, config: Config, dataset: Dataset, folder: Folder, device: torch.device
    ) -> None:
        config = config.with_pixels(dataset.train.pixels)
        super().__init__(config, folder, device)
        backbone = make_backbone(config.model.architecture, InputLayout.of(config).channels)
        backbone.load_state_dict(backbone.from_stored(checkpoint.load(folder, BEST)[0]))
        backbone.eval().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        precision = choose_precision(config.train.precision, device)
        self.encoder, self.width = FeatureExtractor.of(backbone, config, precision), backbone.width
        self.train = DeviceDataset(dataset.train.load(config.data.disk_cap), device)
        self.selection = dataset.selection
        self.train_labels = self.train.labels[self.train.labelled]
        self.scratch = arrays_folder(dataset.train.rgb.shards.cache).path

        own = "estimated" if config.depth.source == "dpt" else "given"
        self.encoders = {"none": self.encoder}  # by the kind of depth that each is given
        if config.depth.channel:
            self.encoders = {own: self.encoder, "zero": replace(self.encoder, zeroes_depth=True)}
        self.depths = list(self.encoders)
        self._loaded: tuple[TestImages, DeviceDataset] | None = None  # kept for the next depth

    def train_features(self, depth: str) -> Iterator[Tensor]:
        return (x for _, x in self.encoders[depth].in_parts(self.train, self.train.labelled))

    def features(self, images: TestImages, depth: str) -> Iterator[Tensor]:
        if not (self._loaded and self._loaded[0] is images):
            arrays = images.load(self.config.data.disk_cap)
            self._loaded = images, DeviceDataset(arrays, self.device)
        encoder, split = self.encoders[depth], self._loaded[1]
        if isinstance(images, CorruptedImages):
            encoder = replace(encoder, crop_fraction=1)
        return (x for _, x in encoder.in_parts(split, np.arange(len(split))))

    def probe_features(self, batches: np.ndarray, rngs: Generators) -> Iterator[Tensor]:
        encoder, read = self.encoder, self.train.batches(self.train.labelled[batches])
        for images, rng in zip(read, rngs, strict=True):
            yield encoder(probe_view(*images, encoder.inputs, encoder.crop_size, rng))
