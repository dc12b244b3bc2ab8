"""SwAV: Caron et al., "Unsupervised Learning of Visual Features by Contrasting Cluster
Assignments", 2020, arXiv:2006.09882."""

import math
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from ssl_lib.augment.batch import Batch, in_full_precision
from ssl_lib.config.declare import ADDED_LATER, probability, setting
from ssl_lib.methods.base import Method
from ssl_lib.methods.heads import mlp


class Swav(Method):
    class Options(Method.Options):
        hidden_dim: int = setting(2048, "Hidden width of the projector", ge=1, le=65536)
        output_dim: int = setting(128, "Width of the embedding", ge=2, le=65536)
        prototypes: int = setting(3000, "How many prototypes there are", ge=2, le=2**20)
        temperature: float = setting(0.1, "τ, of the prediction's softmax", gt=0)
        epsilon: float = setting(0.05, "ε: the smaller, the sharper the codes", gt=0)
        sinkhorn_rounds: int = setting(3, "Rounds of Sinkhorn's algorithm", ge=1, le=1000)
        freeze_prototypes: Annotated[float, ADDED_LATER] = probability(
            0.0, "Share of the steps, at the start, in which the prototypes do not learn"
        )

    defaults: ClassVar[Mapping[str, Any]] = {
        "augment.crop_min_area": 0.14,
        "augment.small_crops": 6,
        "augment.brightness": 0.8,
        "augment.contrast": 0.8,
        "augment.saturation": 0.8,
        "augment.hue": 0.2,
        "augment.blur_prob": 0.0,
        "augment.blur_prob_second": None,
        "train.optimizer": "adam",
        "train.lr": 1e-3,
        "train.weight_decay": 1e-6,
    }
    loss_scale_options = ("temperature", "prototypes", "epsilon")
    passes_per_view = 3
    stall_advice = "Try ssl.options.epsilon=0.03, and a larger ssl.options.freeze_prototypes"

    def __init__(self, backbone: nn.Module, width: int, options: Options) -> None:
        super().__init__()
        self.options, self.chance_loss = options, math.log(options.prototypes)
        self.backbone = backbone
        self.projector = mlp(width, options.hidden_dim, options.output_dim)
        self.prototypes = nn.Parameter(
            normalize(torch.randn(options.prototypes, options.output_dim))
        )

    def scores(self, view: Tensor) -> Tensor:
        """(N, K): the cosine of each image's embedding with each prototype."""
        z = in_full_precision(self.projector(self.backbone(view)))
        with torch.autocast(z.device.type, enabled=False):  # 1 / ε would magnify any rounding
            return normalize(z) @ self.prototypes.T

    def forward(self, batch: Batch) -> Tensor:
        scores = [self.scores(view) for view in batch.queries]
        with torch.no_grad():  # codes come from the full-size views alone, and unmixed
            unmixed = map(self.scores, batch.keys) if batch.is_mixed else scores[: len(batch.keys)]
            codes = [
                sinkhorn(s / self.options.epsilon, self.options.sinkhorn_rounds) for s in unmixed
            ]
        return batch.cross_loss(self.swapped_prediction, scores, codes)

    def swapped_prediction(self, scores: Tensor, codes: Tensor) -> Tensor:
        """Equation 2: −Σₖ qₖ log pₖ, where p = softmax(scores / τ)."""
        return cross_entropy(scores / self.options.temperature, codes, reduction="none")

    def parameter_groups(self) -> Iterable[Mapping[str, Any]]:
        """While all embeddings are alike, the prototypes would learn only to turn from them."""
        if frozen := self.options.freeze_prototypes:
            yield {"params": self.prototypes, "lr_scale": lambda progress: progress >= frozen}

    def after_step(self, progress: float) -> None:
        self.prototypes.copy_(normalize(self.prototypes))


def sinkhorn(log_q: Tensor, rounds: int) -> Tensor:
    """Equation 5: exp(log_q), scaled so that the images spread evenly over the prototypes.

    Each row sums to 1. It works on logarithms, so that no ε makes it overflow.
    """
    for _ in range(rounds):
        log_q = log_q - log_q.logsumexp(dim=0, keepdim=True)  # each prototype gets the same mass
        log_q = log_q - log_q.logsumexp(dim=1, keepdim=True)  # each image gives the same mass
    return log_q.exp()
