"""The evaluation made during training, on the selection split."""

from collections.abc import Iterable
from dataclasses import replace
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from ssl_lib.augment.augmenter import Augmenter
from ssl_lib.caches.device_arrays import DeviceDataset
from ssl_lib.config.settings import Eval
from ssl_lib.errors import Diverged
from ssl_lib.evaluate.agreement import diversity, invariance
from ssl_lib.evaluate.feature_extractor import FeatureExtractor
from ssl_lib.evaluate.knn import knn_predict
from ssl_lib.evaluate.metrics.base import ROBUST
from ssl_lib.evaluate.spread import embedding_std, rankme
from ssl_lib.train.trainer import Trainer

MAX_BANK = 50_000
MAX_AUGMENTED, AUGMENTED_AT_ONCE = 512, 128  # images for invariance and diversity


@torch.no_grad()
def evaluate(
    trainer: Trainer,
    train: DeviceDataset,
    selection: DeviceDataset,
    corrupted: list[DeviceDataset],
    settings: Eval,
    augment: Augmenter,
) -> dict[str, float | None]:
    method = trainer.method.eval()
    encoder = FeatureExtractor(
        method.backbone, trainer.precision, augment.size, settings.crop_fraction
    )
    queries = encoder.of_centres(selection)
    embeddings = method.projector(queries)
    views = torch.stack([method.projector(each) for each in of_views(encoder, selection, augment)])
    if not (embeddings.isfinite().all() and views.isfinite().all()):
        raise Diverged("the embeddings are not finite")

    accuracies: dict[str, float | None] = {"knn_top1": None}
    if len(chosen := train.labelled[:MAX_BANK]):
        bank = encoder.of_centres(train, chosen), train.labels[chosen], settings
        accuracies["knn_top1"] = knn_top1(queries, selection.labels, *bank)
        if corrupted:
            whole = replace(encoder, crop_fraction=1)
            each = (knn_top1(whole.of_centres(split), split.labels, *bank) for split in corrupted)
            accuracies[ROBUST] = fmean(each)
    method.train()
    return {
        **accuracies,
        "embedding_std": embedding_std(embeddings),
        "rankme": rankme(embeddings),
        "invariance": invariance(views, embeddings[:MAX_AUGMENTED]),
        "diversity": diversity(views),
    }


def of_views(encoder: FeatureExtractor, split: DeviceDataset, augment: Augmenter) -> Tensor:
    """(V, N, width): features of the trial's full-size queries, the same at every evaluation."""
    full_size = augment.settings.model_copy(update={"small_crops": 0})
    augment = replace(augment, settings=full_size, depth_dropout=0)
    count, rng = min(len(split), MAX_AUGMENTED), np.random.default_rng(0)
    chunks = np.array_split(np.arange(count), -(-count // AUGMENTED_AT_ONCE))
    batches = (augment(*split[chunk], rng) for chunk in chunks)
    return torch.cat([torch.stack([*map(encoder, batch.queries)]) for batch in batches], dim=1)


def knn_top1(
    queries: Tensor,
    labels: np.ndarray,
    bank: Tensor | Iterable[Tensor],
    bank_labels: np.ndarray,
    settings: Eval,
) -> float:
    votes = torch.from_numpy(bank_labels).to(queries.device)
    predicted = knn_predict(queries, bank, votes, settings.knn_k, settings.knn_temperature)
    return float(np.mean(predicted.cpu().numpy() == labels))
