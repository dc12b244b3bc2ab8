"""What the final evaluation does with any encoder's features. Nothing else reads the test split."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ssl_lib.caches.arrays import Images
from ssl_lib.caches.corruption_arrays import CorruptedImages
from ssl_lib.config.settings import Config, Train
from ssl_lib.evaluate import examples
from ssl_lib.evaluate.convex_probe import CS, best_fit, fit_probes
from ssl_lib.evaluate.feature_bank import FeatureBank
from ssl_lib.evaluate.knn import Bank, knn_classes
from ssl_lib.evaluate.predictions import TOP, Predictions
from ssl_lib.evaluate.probe import Probes, top_classes
from ssl_lib.evaluate.shots import PROBE_C, draw_shots
from ssl_lib.io import checkpoint
from ssl_lib.io.storage import Folder
from ssl_lib.train.schedule import Schedule

PROBE = "probe.safetensors"
PROBE_BATCH = 256

TestImages = Images | CorruptedImages
Generators = Iterable[np.random.Generator]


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
        self._kept: dict[str, FeatureBank] = {}  # of the clean images, which are read repeatedly

    def train_features(self, depth: str) -> Iterable[Tensor]:
        """Those of the labelled training images, in parts."""
        raise NotImplementedError

    def features(self, images: TestImages, depth: str) -> Iterable[Tensor]:
        """Those of selection or test images, in parts, on the device."""
        raise NotImplementedError

    def probe_features(self, batches: np.ndarray, rngs: Generators) -> Iterator[Tensor]:
        """What the SGD probe learns from, for each batch of the labelled training images."""
        raise NotImplementedError

    @property
    def has_probe(self) -> bool:
        return self.folder.has(PROBE)

    def train_probe(self) -> dict[str, Any]:
        """Stores the best probe, and returns what was chosen, and on which accuracies."""
        features = torch.cat([*self._features(self.selection, self.depths[0])])
        train = self._convex_probe if self.config.eval.probe == "convex" else self._sgd_probe
        head, choice = train(features, np.array(self.selection.labels))
        checkpoint.save(self.folder, PROBE, head.state_dict(), choice)
        return choice

    def _convex_probe(self, features: Tensor, labels: np.ndarray) -> tuple[Any, dict[str, Any]]:
        bank, balanced = self._bank(self.depths[0]), self.config.eval.is_balanced
        fits = fit_probes(bank, self.train_labels, self.device, balanced=balanced)
        best, accuracies = best_fit(fits, features, labels, balanced)
        choice = {"probe_c": best.c, "probe_cs": CS, "probe_converged": best.has_converged}
        return best.head, choice | {"selection_top1": accuracies}

    def _sgd_probe(self, features: Tensor, labels: np.ndarray) -> tuple[Any, dict[str, Any]]:
        lrs, balanced = self.config.eval.probe_lrs, self.config.eval.is_balanced
        sizes = torch.from_numpy(np.bincount(self.train_labels)).to(self.device)
        weights = 1 / sizes.clamp(min=1) if balanced else None
        probes = Probes(self.width, len(sizes), lrs, self.device, weights)
        for batch, learnt_from, decay in self._probe_steps():
            targets = torch.from_numpy(self.train_labels[batch]).to(self.device)
            probes.step(learnt_from, targets, decay)
        accuracies = probes.accuracy(features, labels, top=1, balanced=balanced)
        best = int(np.argmax(accuracies))
        return probes.heads[best], {"probe_lr": lrs[best], "selection_top1": accuracies}

    def _probe_steps(self) -> Iterator[tuple[np.ndarray, Tensor, float]]:
        """Each step's images, their features, and the factor by which its rates have decayed."""
        epochs, seed = self.config.eval.probe_epochs, self.config.train.seed
        cosine = Train(
            epochs=epochs, batch_size=PROBE_BATCH, lr=1, scale_lr_by_batch=False, seed=seed
        )
        schedule = Schedule(cosine, len(self.train_labels))
        for epoch in range(epochs):
            batches = schedule.batches(epoch + 1)
            steps = range(epoch * len(batches), (epoch + 1) * len(batches))
            features = self.probe_features(batches, map(schedule.rng, steps))
            yield from zip(batches, features, map(schedule.lr, steps), strict=True)

    def predict(self, images: TestImages, depth: str) -> Predictions:
        bank = self._bank(depth), self.train_labels
        return self._classify(self._features(images, depth), *bank, self._probe)

    def predict_from_shots(self, images: TestImages, shots: int, draw: int) -> Predictions:
        """By kNN and a convex probe that have only so many labelled images of each class."""
        own, chosen = self.depths[0], draw_shots(self.train_labels, shots, draw)
        bank, labels = self._bank(own).rows(chosen), self.train_labels[chosen]
        balanced = self.config.eval.is_balanced
        (fit,) = fit_probes([bank], labels, self.device, [PROBE_C], balanced)
        return self._classify(self._features(images, own), bank, labels, fit.head.state_dict())

    def examples(self, images: TestImages, predicted: Predictions) -> dict[str, Any]:
        """For the report's pictures."""
        first = next(iter(self._features(images, self.depths[0])))
        guesses = predicted.linear[:, 0], predicted.confidence
        return {
            "components": examples.principal_components(first),
            "neighbours": examples.neighbours_of_first(first, self._bank(self.depths[0])),
            "mistakes": examples.confident_mistakes(*guesses, np.array(images.labels)),
        }

    def _classify(
        self, features: Iterable[Tensor], bank: Bank, labels: np.ndarray, probe: dict[str, Tensor]
    ) -> Predictions:
        knn, linear, confidence = [], [], []
        for part in features:
            knn.append(knn_classes(part, bank, labels, self.config))
            logits = torch.nn.functional.linear(part, probe["weight"], probe["bias"])
            linear.append(top_classes(logits, TOP))
            confidence.append(logits.softmax(dim=1).amax(dim=1).cpu().numpy())
        return Predictions(*map(np.concatenate, (knn, linear, confidence)))

    def _features(self, images: TestImages, depth: str) -> Iterable[Tensor]:
        if isinstance(images, CorruptedImages) or depth != self.depths[0]:
            return self.features(images, depth)
        if (key := images.identity) not in self._kept:
            self._kept[key] = FeatureBank(self.features(images, depth), self.scratch)
        return (part.to(self.device) for part in self._kept[key])

    def _bank(self, depth: str) -> FeatureBank:
        if depth not in self._banks:
            self._banks[depth] = FeatureBank(self.train_features(depth), self.scratch)
        return self._banks[depth]

    @cached_property
    def _probe(self) -> dict[str, Tensor]:
        return {k: v.to(self.device) for k, v in checkpoint.load(self.folder, PROBE)[0].items()}
