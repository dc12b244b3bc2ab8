"""What a method learns from at each step, and the loss of a view that may be mixed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

# Takes outputs and targets, each with one row per image, and returns (N,).
Loss = Callable[..., Tensor]


@dataclass(frozen=True)
class Mixture:
    """In a mixed view, image i is `shares[i]` of its own source, and the rest is `partners[i]`."""

    partners: Tensor
    shares: Tensor  # λ


@dataclass(frozen=True)
class Batch:
    """Views (N, C, H, W) of the same N images."""

    keys: list[Tensor]  # the V full-size views, never mixed: what targets are made from
    queries: list[Tensor]  # those views, mixed if mixing is on, and then any small crops
    labels: Tensor | None = None  # (N,), −1 where hidden; None if ssl.label_fraction is 0
    mixtures: Sequence[Mixture] = ()  # one for each query, or none
    # For each stage that the method names in `cached_stages`, its rows of these images.
    cached: Mapping[str, Tensor] = field(default_factory=dict)

    @property
    def is_mixed(self) -> bool:
        return bool(self.mixtures)

    def view_loss(self, view: int, loss: Loss, outputs: Tensor, *targets: Tensor) -> Tensor:
        """The mean loss of one query's outputs, in float32.

        A mixed image has two sources, so its loss is λ · toward one's targets + (1 − λ) · toward
        the other's.
        """
        with torch.autocast(outputs.device.type, enabled=False):
            outputs, *own = map(in_full_precision, (outputs, *targets))
            losses = loss(outputs, *own)
            if self.is_mixed:
                mixture = self.mixtures[view]
                other = loss(outputs, *(target[mixture.partners] for target in own))
                losses = mixture.shares * losses + (1 - mixture.shares) * other
            return losses.mean()

    def cross_loss(self, loss: Loss, outputs: list[Tensor], targets: list[Tensor]) -> Tensor:
        """The mean loss of each query's outputs toward the targets of each other view."""
        pairs = [(q, k) for q in range(len(outputs)) for k in range(len(targets)) if q != k]
        return torch.stack(
            [self.view_loss(q, loss, outputs[q], targets[k]) for q, k in pairs]
        ).mean()


def in_full_precision(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor
