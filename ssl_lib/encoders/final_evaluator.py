"""The final evaluation of a trial's best encoder. Nothing else reads the test split."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import TypedDict

import numpy as np
import torch
from torch import Tensor

from ssl_lib.augment.evaluation_views import probe_view
from ssl_lib.caches.arrays import Images
from ssl_lib.caches.corruption_arrays import CorruptedImages
from ssl_lib.caches.dataset import Dataset
from ssl_lib.caches.device_arrays import DeviceDataset
from ssl_lib.caches.shards import arrays_folder
from ssl_lib.config.settings import Config, Train
from ssl_lib.data.inputs.base import InputLayout
from ssl_lib.device.precision import choose_precision
from ssl_lib.device.upload import upload
from ssl_lib.evaluate.feature_bank import FeatureBank
from ssl_lib.evaluate.feature_extractor import FeatureExtractor
from ssl_lib.evaluate.knn import knn_accuracy
from ssl_lib.evaluate.probe import Probes
from ssl_lib.io.storage import Folder
from ssl_lib.models.backbone import make_backbone
from ssl_lib.train import checkpoint
from ssl_lib.train.history import BEST
from ssl_lib.train.schedule import Schedule

PROBE = "probe.safetensors"
PROBE_BATCH = 256


class ProbeChoice(TypedDict):
    probe_lr: float
    selection_top1: list[float]  # for each of eval.probe_lrs; these chose `probe_lr`


class FinalEvaluator:
    """Trains the probe on the training split, and picks its learning rate on the selection split.

    Only then is it given test images to score.
    """

    def __init__(
        self, config: Config, dataset: Dataset, folder: Folder, device: torch.device
    ) -> None:
        self.config, self.dataset, self.folder, self.device = config, dataset, folder, device
        backbone = make_backbone(config.model.backbone, InputLayout.of(config).channels)
        backbone.load_state_dict(checkpoint.load(folder, BEST)[0])
        backbone.eval().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        precision = choose_precision(config.train.precision, device)
        self.encoder, self.width = FeatureExtractor.of(backbone, config, precision), backbone.width
        self.train = DeviceDataset(dataset.train.load(), device)
        self.classes = int(self.train.labels.max()) + 1

        own = "estimated" if config.depth.source == "dpt" else "given"
        self.encoders = {"none": self.encoder}  # by the kind of depth that each is given
        if config.depth.channel:
            self.encoders = {own: self.encoder, "zero": replace(self.encoder, zeroes_depth=True)}

    def train_probe(self) -> ProbeChoice:
        """Trains a probe at each learning rate, and stores the best one beside the encoder."""
        settings, seed = self.config.eval, self.config.train.seed
        probes = Probes(self.width, self.classes, settings.probe_lrs, self.device)
        for step in probe_steps(self.encoder, self.train, settings.probe_epochs, seed):
            probes.step(*step)
        selection = DeviceDataset(self.dataset.selection.load(), self.device)
        accuracies = probes.accuracy(self.encoder.of_centres(selection), selection.labels, top=1)
        best = int(np.argmax(accuracies))
        choice = ProbeChoice(probe_lr=settings.probe_lrs[best], selection_top1=accuracies)
        checkpoint.save(self.folder, PROBE, probes.heads[best].state_dict(), dict(choice))
        return choice

    def score(self, images: Images | CorruptedImages) -> dict[str, dict[str, float]]:
        """Each accuracy, for each kind of depth that the encoder can be given."""
        split, scores = DeviceDataset(images.load(), self.device), {}
        for depth, encoder in self.encoders.items():
            if isinstance(images, CorruptedImages):
                encoder = replace(encoder, crop_fraction=1)
            right: Counter[str] = Counter()
            for part, queries in encoder.in_parts(split, np.arange(len(split))):
                accuracies = self._accuracies(queries, split.labels[part], self._banks[depth])
                right.update({name: round(each * len(part)) for name, each in accuracies.items()})
            scores[depth] = {name: count / len(split) for name, count in right.items()}
        return scores

    def _accuracies(
        self, queries: Tensor, labels: np.ndarray, bank: FeatureBank
    ) -> dict[str, float]:
        bank_labels = self.train.labels[self.train.labelled]
        return {
            "knn_top1": knn_accuracy(queries, labels, bank, bank_labels, self.config.eval),
            "top1": self._probe.accuracy(queries, labels, top=1)[0],
            "top5": self._probe.accuracy(queries, labels, top=5)[0],
        }

    @cached_property
    def _banks(self) -> dict[str, FeatureBank]:
        train, folder = self.train, arrays_folder(self.dataset.train.rgb.shards.cache).path
        return {
            depth: FeatureBank((x for _, x in encoder.in_parts(train, train.labelled)), folder)
            for depth, encoder in self.encoders.items()
        }

    @cached_property
    def _probe(self) -> Probes:
        probe = Probes(self.width, self.classes, [0], self.device)
        probe.heads[0].load_state_dict(checkpoint.load(self.folder, PROBE)[0])
        return probe


def probe_steps(
    encoder: FeatureExtractor, train: DeviceDataset, epochs: int, seed: int
) -> Iterator[tuple[Tensor, Tensor, float]]:
    """Each step's features and labels, and the factor by which its learning rates have decayed."""
    labelled = train.labelled
    cosine = Train(epochs=epochs, batch_size=PROBE_BATCH, lr=1, scale_lr_by_batch=False, seed=seed)
    schedule = Schedule(cosine, len(labelled))
    batches = (batch for epoch in range(epochs) for batch in schedule.batches(epoch + 1))
    for step, batch in enumerate(batches):
        view = probe_view(
            *train[labelled[batch]], encoder.inputs, encoder.crop_size, schedule.rng(step)
        )
        labels = upload(train.labels[labelled[batch]], train.device)
        yield encoder(view), labels, schedule.lr(step)
