"""The SGD probe, for several learning rates at once."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ssl_lib.evaluate.accuracy import accuracy
from ssl_lib.io.heartbeat import beat

MOMENTUM = 0.9


class Probes:
    """One classifier for each learning rate.

    They share the features, which are nearly all of the cost.
    """

    def __init__(
        self,
        width: int,
        classes: int,
        lrs: Sequence[float],
        device: torch.device,
        class_weights: Tensor | None = None,
    ) -> None:
        self.lrs, self.class_weights = lrs, class_weights
        self.heads = [nn.utils.skip_init(nn.Linear, width, classes, device=device) for _ in lrs]
        for head in self.heads:
            for parameter in head.parameters():
                nn.init.zeros_(parameter)
        groups = [{"params": head.parameters()} for head in self.heads]
        self.optimizer = torch.optim.SGD(groups, momentum=MOMENTUM)

    def step(self, features: Tensor, labels: Tensor, decay: float) -> None:
        """One step of each classifier, at `decay` times its learning rate."""
        beat()
        for group, lr in zip(self.optimizer.param_groups, self.lrs, strict=True):
            group["lr"] = lr * decay
        losses = [cross_entropy(head(features), labels, self.class_weights) for head in self.heads]
        torch.stack(losses).sum().backward()
        self.optimizer.step()
        self.optimizer.zero_grad()

    @torch.no_grad()
    def accuracy(
        self, features: Tensor, labels: np.ndarray, top: int, balanced: bool = False
    ) -> list[float]:
        """Each classifier's share of labels that are among its `top` guesses."""
        guesses = (top_classes(head(features), top) for head in self.heads)
        return [accuracy((x == labels[:, None]).any(axis=1), labels, balanced) for x in guesses]


def top_classes(logits: Tensor, top: int) -> np.ndarray:
    """(N, top), the likeliest first, or −1 where a rate that was far too high has overflowed."""
    guesses = logits.topk(min(top, logits.shape[1])).indices
    return guesses.where(logits.isfinite().all(dim=1, keepdim=True), -1).cpu().numpy()
