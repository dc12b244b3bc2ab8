"""The evaluation made during training, on the selection split."""

import numpy as np
import torch
from torch import Tensor

from ssl_lib.augment.views import centre_view
from ssl_lib.caches.arrays import UNLABELLED
from ssl_lib.config.settings import Eval
from ssl_lib.errors import Diverged
from ssl_lib.evaluate.knn import knn_predict
from ssl_lib.evaluate.spread import embedding_std, rankme
from ssl_lib.precision import autocast
from ssl_lib.train.feed import Feed
from ssl_lib.train.learner import Learner

MAX_BANK = 50_000
BATCH_SIZE = 128


@torch.no_grad()
def evaluate(
    learner: Learner, train: Feed, selection: Feed, settings: Eval, crop_size: int
) -> dict[str, float | None]:
    method, device = learner.method, learner.device

    def features_of(feed: Feed, indices: np.ndarray) -> Tensor:
        features = []
        with autocast(device, learner.precision):  # held open, so that weights are cast once
            for start in range(0, len(indices), BATCH_SIZE):
                with autocast(device, "fp32"):
                    images, aspects = feed[indices[start : start + BATCH_SIZE]]
                    view = centre_view(images, aspects, crop_size, settings.crop_fraction)
                features.append(method.backbone(view).float())
        return torch.cat(features)

    method.eval()
    queries = features_of(selection, np.arange(len(selection)))
    embeddings = method.projector(queries)
    if not embeddings.isfinite().all():
        raise Diverged("the embeddings are not finite")

    knn_top1 = None
    labelled = np.flatnonzero(train.labels != UNLABELLED)[:MAX_BANK]
    if len(labelled):
        bank, labels = features_of(train, labelled), torch.from_numpy(train.labels[labelled])
        k, temperature = settings.knn_k, settings.knn_temperature
        predicted = knn_predict(queries, bank, labels.to(device), k, temperature)
        knn_top1 = float(np.mean(predicted.cpu().numpy() == selection.labels))
    method.train()
    spread = {"embedding_std": embedding_std(embeddings), "rankme": rankme(embeddings)}
    return {"knn_top1": knn_top1, **spread}
