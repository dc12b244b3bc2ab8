"""The final evaluation of a reference: of a frozen encoder's cached features, or of guessing."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ssl_lib.caches.arrays import UNLABELLED
from ssl_lib.caches.dataset import Dataset
from ssl_lib.caches.feature_catalog import Features
from ssl_lib.caches.rows import Rows
from ssl_lib.caches.shards import arrays_folder
from ssl_lib.config.settings import Config
from ssl_lib.encoders.evaluator import Evaluator, Generators, TestImages
from ssl_lib.evaluate.feature_extractor import IMAGES_PER_PART
from ssl_lib.evaluate.predictions import TOP, Predictions
from ssl_lib.io.storage import Folder


class ReferenceEvaluator(Evaluator):
    def __init__(
        self,
        config: Config,
        dataset: Dataset,
        cached: Features | None,
        folder: Folder,
        device: torch.device,
    ) -> None:
        super().__init__(config, folder, device)
        labels = np.array(dataset.train.labels)
        self.train_labels, self.selection = labels[labels != UNLABELLED], dataset.selection
        self.scratch = arrays_folder(dataset.train.rgb.shards.cache).path
        self.depths = ["estimated" if cached and cached.has_depth else "none"]
        if cached:
            self.cached, self.width = cached, cached.train.shape[0]

    def train_features(self, depth: str) -> Iterator[Tensor]:
        rows = Rows(self.cached.train.unpack(self.config.data.disk_cap))
        parts = torch.arange(len(self.train_labels)).split(IMAGES_PER_PART)
        return (torch.from_numpy(rows.read(part.numpy())) for part in parts)

    def features(self, images: TestImages, depth: str) -> Iterator[Tensor]:
        whole = torch.from_numpy(self.cached.sets[images.identity].read())
        return (part.to(self.device) for part in whole.split(IMAGES_PER_PART))

    def probe_features(self, batches: np.ndarray, rngs: Generators) -> Iterator[Tensor]:
        """A reference is embedded once, so its probe sees no random crops."""
        return (self._bank(self.depths[0]).rows(batch).to(self.device) for batch in batches)


class MajorityEvaluator(ReferenceEvaluator):
    """Always guesses the commonest classes of the training images."""

    has_probe = True

    def train_probe(self) -> dict[str, Any]:
        return {}

    def predict(self, images: TestImages, depth: str) -> Predictions:
        commonest = np.argsort(-np.bincount(self.train_labels), kind="stable")[:TOP]
        guesses = np.tile(commonest, (len(images.labels), 1))
        return Predictions(guesses[:, 0], guesses, np.ones(len(guesses)))

    def predict_from_shots(self, images: TestImages, shots: int, draw: int) -> Predictions:
        return self.predict(images, self.depths[0])

    def examples(self, images: TestImages, predicted: Predictions) -> dict[str, Any]:
        return {}
