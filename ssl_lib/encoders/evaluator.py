"""What the final evaluation does with any encoder's features. Nothing else reads the test split."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ssl_lib.caches.arrays import Images
from ssl_lib.caches.corruption_arrays import CorruptedImages
from ssl_lib.config.settings import Config, Train
from ssl_lib.evaluate.convex_probe import CS, best_fit, fit_probes
from ssl_lib.evaluate.feature_bank import FeatureBank
from ssl_lib.evaluate.knn import knn_predict
from ssl_lib.evaluate.probe import Probes, top_classes
from ssl_lib.io import checkpoint
from ssl_lib.io.storage import Folder
from ssl_lib.train.schedule import Schedule

PROBE = "probe.safetensors"
PROBE_BATCH, TOP = 256, 5

TestImages = Images | CorruptedImages


@dataclass(frozen=True)
class Predictions:
    knn: np.ndarray  # (N,)
    linear: np.ndarray  # (N, up to 5): the probe's guesses, the likeliest first

    def accuracies(self, labels: Iterable[int]) -> dict[str, float]:
        truth = np.array(labels)
        right = self.linear == truth[:, None]
        hits = {"knn_top1": self.knn == truth, "top1": right[:, 0], "top5": right.any(axis=1)}
        return {name: int(each.sum()) / len(truth) for name, each in hits.items()}


class Evaluator:
    """Trains the probe on the training split, and tunes it on the selection split.

    Only then is it given test images. A subclass says where the features come from.
    """

    width: int
    depths: list[str]  # the kinds of depth that the encoder is tested with, its own first
    train_labels: np.ndarray  # of the labelled training images
    selection: Images
    scratch: str  # a folder for features that do not fit in memory

    def __init__(self, config: Config, folder: Folder, device: torch.device) -> None:
        self.config, self.folder, self.device = config, folder, device
        self._banks: dict[str, FeatureBank] = {}

    def train_features(self, depth: str) -> Iterable[Tensor]:
        """Those of the labelled training images, in parts."""
        raise NotImplementedError

    def features(self, images: TestImages, depth: str) -> Iterable[Tensor]:
        """Those of selection or test images, in parts, on the device."""
        raise NotImplementedError

    def probe_features(self, batch: np.ndarray, rng: np.random.Generator) -> Tensor:
        """What the SGD probe learns from, for these of the labelled training images."""
        raise NotImplementedError

    @property
    def has_probe(self) -> bool:
        return self.folder.has(PROBE)

    def train_probe(self) -> dict[str, Any]:
        """Stores the best probe, and returns what was chosen, and on which accuracies."""
        features = torch.cat([*self.features(self.selection, self.depths[0])])
        train = self._convex_probe if self.config.eval.probe == "convex" else self._sgd_probe
        head, choice = train(features, np.array(self.selection.labels))
        checkpoint.save(self.folder, PROBE, head.state_dict(), choice)
        return choice

    def _convex_probe(self, features: Tensor, labels: np.ndarray) -> tuple[Any, dict[str, Any]]:
        fits = fit_probes(self._bank(self.depths[0]), self.train_labels, self.device)
        best, accuracies = best_fit(fits, features, labels)
        choice = {"probe_c": best.c, "probe_cs": CS, "probe_converged": best.has_converged}
        return best.head, choice | {"selection_top1": accuracies}

    def _sgd_probe(self, features: Tensor, labels: np.ndarray) -> tuple[Any, dict[str, Any]]:
        lrs = self.config.eval.probe_lrs
        probes = Probes(self.width, int(self.train_labels.max()) + 1, lrs, self.device)
        for batch, rng, decay in self._probe_steps():
            targets = torch.from_numpy(self.train_labels[batch]).to(self.device)
            probes.step(self.probe_features(batch, rng), targets, decay)
        accuracies = probes.accuracy(features, labels, top=1)
        best = int(np.argmax(accuracies))
        return probes.heads[best], {"probe_lr": lrs[best], "selection_top1": accuracies}

    def _probe_steps(self) -> Iterator[tuple[np.ndarray, np.random.Generator, float]]:
        """Each step's images, its generator, and the factor by which its rates have decayed."""
        epochs, seed = self.config.eval.probe_epochs, self.config.train.seed
        cosine = Train(
            epochs=epochs, batch_size=PROBE_BATCH, lr=1, scale_lr_by_batch=False, seed=seed
        )
        schedule = Schedule(cosine, len(self.train_labels))
        batches = (batch for epoch in range(epochs) for batch in schedule.batches(epoch + 1))
        return ((batch, schedule.rng(n), schedule.lr(n)) for n, batch in enumerate(batches))

    def predict(self, images: TestImages, depth: str) -> Predictions:
        votes, settings = torch.from_numpy(self.train_labels).to(self.device), self.config.eval
        knn, linear = [], []
        for part in self.features(images, depth):
            voting = self._bank(depth), votes, settings.knn_k, settings.knn_temperature
            knn.append(knn_predict(part, *voting).cpu().numpy())
            logits = torch.nn.functional.linear(part, self._probe["weight"], self._probe["bias"])
            linear.append(top_classes(logits, TOP))
        return Predictions(np.concatenate(knn), np.concatenate(linear))

    def score(self, images: TestImages) -> dict[str, dict[str, float]]:
        """Each accuracy, for each kind of depth that the encoder can be given."""
        return {x: self.predict(images, x).accuracies(images.labels) for x in self.depths}

    def _bank(self, depth: str) -> FeatureBank:
        if depth not in self._banks:
            self._banks[depth] = FeatureBank(self.train_features(depth), self.scratch)
        return self._banks[depth]

    @cached_property
    def _probe(self) -> dict[str, Tensor]:
        return {k: v.to(self.device) for k, v in checkpoint.load(self.folder, PROBE)[0].items()}
