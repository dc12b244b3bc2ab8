"""MoCo v2: He et al., 2020, arXiv:1911.05722, with the head of Chen et al., arXiv:2003.04297.

Labels are used as in "Exploring Data Augmentations on Self-/Semi-/Fully- Supervised Pre-trained
Models": keys of the query's own class leave its negatives, and do not become positives.
"""

import copy
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from ssl_lib.augment.batch import Batch, in_full_precision
from ssl_lib.config.declare import ADDED_LATER, probability, setting
from ssl_lib.errors import InputError
from ssl_lib.methods.base import Method
from ssl_lib.methods.ema import ema_update
from ssl_lib.methods.queue import Queue
from ssl_lib.models.batch_norm import split_norms


class Moco(Method):
    class Options(Method.Options):
        hidden_dim: int = setting(2048, "Hidden width of the projector", ge=1, le=65536)
        output_dim: int = setting(128, "Width of the embedding", ge=2, le=65536)
        temperature: float = setting(0.1, "τ, of the contrastive loss", gt=0)
        queue_size: int = setting(4096, "Keys in each queue; at least a batch", ge=2, le=2**20)
        share_queue: Annotated[bool, ADDED_LATER] = setting(
            False, "With labels, the two queues share `queue_size` as they share the images"
        )
        momentum: float = probability(0.99, "Momentum of the key encoder's moving average")
        bn_splits: int = setting(
            8, "GPUs to emulate for shuffled BN; 1 turns it off", ge=1, le=1024
        )
        queue_start: Literal["empty", "noise"] = setting(
            "empty", "What a queue holds at first; `noise`, as in the authors' code, starts slowly"
        )

    defaults: ClassVar[Mapping[str, Any]] = {"augment.crop_min_area": 0.2}
    uses_labels = True
    loss_scale_options = ("temperature", "queue_size")
    passes_per_view = 2

    def __init__(self, backbone: nn.Module, width: int, options: Options) -> None:
        super().__init__()
        self.options = options
        self.backbone = split_norms(backbone, options.bn_splits)
        self.projector = nn.Sequential(
            nn.Linear(width, options.hidden_dim),
            nn.ReLU(inplace=True),
            nn.Linear(options.hidden_dim, options.output_dim),
        )
        self.key_encoder = copy.deepcopy(self.query_encoder).requires_grad_(False)
        self.queue, self.labelled_queue = (
            Queue(options.queue_size, options.output_dim, options.queue_start == "noise")
            for _ in range(2)
        )

    @property
    def query_encoder(self) -> nn.Module:
        return nn.Sequential(self.backbone, self.projector)

    def forward(self, batch: Batch) -> Tensor:
        """The first view gives the keys, and each of the others gives queries."""
        k = self.shuffled_keys(batch.keys[0])  # (N, D)
        targets = [k] if batch.labels is None else [k, batch.labels]
        losses = [
            batch.view_loss(view, self.info_nce, self.query_encoder(batch.queries[view]), *targets)
            for view in range(1, len(batch.queries))
        ]
        self.enqueue(*targets)
        return torch.stack(losses).mean()

    def shuffled_keys(self, images: Tensor) -> Tensor:
        """Section 3.3: a key is normalised among other images than its query is.

        Otherwise the two could find each other by their BN statistics.
        """
        order = torch.randperm(len(images), device=images.device)
        return normalize(in_full_precision(self.key_encoder(images[order])))[order.argsort()]

    def info_nce(self, q: Tensor, k: Tensor, labels: Tensor | None = None) -> Tensor:
        """Equation 1: −log(κ / (κ + Σ exp(q·m / τ))) over negatives m, where κ = exp(q·k / τ)."""
        q = normalize(q) / self.options.temperature
        positive = (q * k).sum(dim=1)  # (N,)
        negatives = self.queue.log_sum_exp(q)  # (N,)
        if labels is not None:
            of_other_classes = self.labelled_queue.log_sum_exp(q, without=labels)
            negatives = torch.where(labels >= 0, of_other_classes, negatives)
        return torch.logaddexp(positive, negatives) - positive

    def enqueue(self, k: Tensor, labels: Tensor | None = None) -> None:
        if labels is None:
            labels = torch.full((len(k),), -1, device=k.device)
        else:
            self.labelled_queue.push(k, labels, labels >= 0, self.options.share_queue)
        self.queue.push(k, labels, labels < 0, self.options.share_queue)

    def after_step(self, progress: float) -> None:
        """θₖ ← mθₖ + (1 − m)θq, equation 2."""
        ema_update(self.key_encoder, self.query_encoder, self.options.momentum)

    @classmethod
    def check(cls, config: Any) -> None:
        if config.ssl.options.queue_size < config.train.batch_size:
            raise InputError(
                f"ssl.options.queue_size ({config.ssl.options.queue_size}) is below "
                f"train.batch_size ({config.train.batch_size}), so a batch of keys would not fit."
            )

    @classmethod
    def plan_notes(cls, config: Any, train_images: int) -> Iterable[str]:
        options, fraction = config.ssl.options, config.ssl.label_fraction
        unlabelled = round((1 - fraction) * train_images)
        if options.queue_size > train_images:
            yield (
                f"ssl.options.queue_size is above the {train_images:,} training images, "
                "so an image's own earlier keys will be among its negatives."
            )
        elif 0 < unlabelled < options.queue_size and not options.share_queue:
            yield (
                f"ssl.label_fraction {fraction:g} leaves fewer unlabelled images than "
                "ssl.options.queue_size, so their own earlier keys will be among their negatives. "
                "ssl.options.share_queue prevents that."
            )
