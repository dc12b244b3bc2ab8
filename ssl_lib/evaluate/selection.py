"""The evaluation that is made during training, on the selection split."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from ssl_lib.augment.augmenter import Augmenter
from ssl_lib.caches.device_arrays import DeviceDataset
from ssl_lib.config.settings import Config
from ssl_lib.errors import Diverged
from ssl_lib.evaluate.accuracy import accuracy
from ssl_lib.evaluate.convex_probe import Fit, best_fit, fit_probes
from ssl_lib.evaluate.feature_extractor import FeatureExtractor
from ssl_lib.evaluate.knn import knn_classes
from ssl_lib.registry import METRICS

MAX_BANK = 50_000  # training images that vote in the kNN
MAX_AUGMENTED, AUGMENTED_AT_ONCE = 512, 128  # images whose training views are embedded


@dataclass
class SelectionFeatures:
    """What a metric measures. Each part is computed once, when a metric first asks for it."""

    extractor: FeatureExtractor
    projector: nn.Module
    augmenter: Augmenter
    config: Config
    train: DeviceDataset
    selection: DeviceDataset
    corrupted: list[DeviceDataset]
    training_loss: float | None

    @property
    def labels(self) -> np.ndarray:
        return self.selection.labels

    @cached_property
    def features(self) -> Tensor:
        """(N, width): what the encoder makes of the selection images' centres."""
        return self.extractor.of_centres(self.selection)

    @cached_property
    def embeddings(self) -> Tensor:
        """(N, D): what the projector makes of those."""
        return self.projector(self.features)

    @cached_property
    def view_embeddings(self) -> Tensor:
        """(V, n, D): of the first images' full-size queries, which are the same every time."""
        full_size = self.augmenter.settings.model_copy(update={"small_crops": 0})
        views = max(2, self.augmenter.views)  # `diversity` needs a pair
        augmenter = replace(self.augmenter, settings=full_size, depth_dropout=0, views=views)
        count, rng = min(len(self.selection), MAX_AUGMENTED), np.random.default_rng(0)
        chunks = np.array_split(np.arange(count), math.ceil(count / AUGMENTED_AT_ONCE))
        batches = (augmenter(*self.selection[chunk], rng) for chunk in chunks)
        features = [torch.stack([*map(self.extractor, batch.queries)]) for batch in batches]
        return torch.stack([self.projector(view) for view in torch.cat(features, dim=1)])

    @cached_property
    def bank(self) -> tuple[Tensor, np.ndarray]:
        """The features and the labels of the labelled training images."""
        chosen = self.train.labelled[:MAX_BANK]
        return self.extractor.of_centres(self.train, chosen), self.train.labels[chosen]

    def corrupted_features(self) -> Iterator[tuple[Tensor, np.ndarray]]:
        """Features and labels, for each corruption. Those images are centre crops already."""
        whole = replace(self.extractor, crop_fraction=1)
        return ((whole.of_centres(images), images.labels) for images in self.corrupted)

    @cached_property
    def knn_predictions(self) -> np.ndarray:
        return knn_classes(self.features, *self.bank, self.config)

    def knn_accuracy(self, features: Tensor, labels: np.ndarray) -> float:
        return accuracy(knn_classes(features, *self.bank, self.config) == labels, labels)

    @cached_property
    def probes(self) -> list[Fit]:
        """The convex probe, at each of its penalties."""
        bank, labels = self.bank
        return [*fit_probes([bank], labels, bank.device, balanced=self.config.eval.is_balanced)]

    def probe_accuracy(self, balanced: bool = False) -> float:
        return max(best_fit(self.probes, self.features, self.labels, balanced)[1])


@torch.no_grad()
def measure_all(
    selection: SelectionFeatures, searched: Collection[str] = ()
) -> dict[str, float | None]:
    """Every metric. One that lacks labels is None.

    One that lacks corruptions is left out, and so is a costly one that is not `searched` on.
    """
    if not (selection.embeddings.isfinite().all() and selection.view_embeddings.isfinite().all()):
        raise Diverged("the embeddings are not finite")
    has_labels = len(selection.train.labelled) > 0
    return {
        name: metric.measure(selection) if has_labels or not metric.needs_labels else None
        for name, metric in METRICS.items()
        if selection.corrupted or not metric.needs_corruptions
        if name in searched or not metric.is_costly
    }
