"""The final evaluation of a trial's best encoder. Nothing else reads the test split."""

from collections.abc import Iterator
from typing import TypedDict

import numpy as np
import torch
from torch import Tensor

from ssl_lib.augment.pixels import beside
from ssl_lib.augment.views import probe_view
from ssl_lib.backbones import make_backbone
from ssl_lib.caches.arrays import Images
from ssl_lib.caches.dataset import Dataset
from ssl_lib.config.settings import Config, Train
from ssl_lib.evaluate.probe import Probes
from ssl_lib.precision import choose_precision
from ssl_lib.storage import Folder
from ssl_lib.train import checkpoint
from ssl_lib.train.encoder import Encoder
from ssl_lib.train.evaluation import knn_top1
from ssl_lib.train.feed import Feed
from ssl_lib.train.history import BEST
from ssl_lib.train.schedule import Schedule

PROBE_BATCH = 256


class Final(TypedDict):
    figures: dict[str, float]  # knn_top1, top1 and top5
    probe_lr: float
    selection_top1: list[float]  # for each of eval.probe_lrs; these chose `probe_lr`


def evaluate_finalist(
    config: Config, dataset: Dataset, test_images: Images, folder: Folder, device: torch.device
) -> Final:
    backbone, width = make_backbone(config.model.backbone, config.depth.channel)
    backbone.load_state_dict(checkpoint.load(folder, BEST)[0])
    backbone.eval().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    precision, settings = choose_precision(config.train.precision, device), config.eval
    encoder = Encoder(backbone, precision, config.data.crop_size, settings.crop_fraction)
    train, selection, test = (
        Feed(images.load(), device) for images in (dataset.train, dataset.selection, test_images)
    )

    probes = Probes(width, int(train.labels.max()) + 1, settings.probe_lrs, device)
    for features, labels, decay in probe_steps(
        encoder, train, settings.probe_epochs, config.train.seed
    ):
        probes.step(features, labels, decay)
    on_selection = probes.accuracy(encoder.of_centres(selection), selection.labels, top=1)
    best = int(np.argmax(on_selection))

    queries, bank = encoder.of_centres(test), encoder.of_centres(train, train.labelled)
    figures = {
        "knn_top1": knn_top1(queries, test.labels, bank, train.labels[train.labelled], settings),
        "top1": probes.accuracy(queries, test.labels, top=1)[best],
        "top5": probes.accuracy(queries, test.labels, top=5)[best],
    }
    return Final(figures=figures, probe_lr=settings.probe_lrs[best], selection_top1=on_selection)


def probe_steps(
    encoder: Encoder, train: Feed, epochs: int, seed: int
) -> Iterator[tuple[Tensor, Tensor, float]]:
    """Each step's features and labels, and the share of the learning rates that is left."""
    labelled = train.labelled
    cosine = Train(epochs=epochs, batch_size=PROBE_BATCH, lr=1, scale_lr_by_batch=False, seed=seed)
    schedule = Schedule(cosine, len(labelled))
    batches = (batch for epoch in range(epochs) for batch in schedule.batches(epoch + 1))
    for step, batch in enumerate(batches):
        view = probe_view(*train[labelled[batch]], encoder.crop_size, schedule.rng(step))
        yield encoder(view), beside(view, train.labels[labelled[batch]]), schedule.lr(step)
