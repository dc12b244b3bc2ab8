"""MoCo's queue of negatives."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

NO_LABEL, EMPTY = -1, -2


class Queue(nn.Module):
    """The latest keys and their labels, newest first.

    Noise is far from every real embedding. While a queue is full of it, the loss is least when all
    images have one embedding, and a short trial does not recover from that.
    """

    def __init__(self, size: int, width: int, noise: bool) -> None:
        super().__init__()
        self.keys: Tensor = nn.Buffer(normalize(torch.randn(size, width)))
        self.labels: Tensor = nn.Buffer(torch.full((size,), NO_LABEL if noise else EMPTY))

    def log_sum_exp(self, q: Tensor, without: Tensor | None = None) -> Tensor:
        """For each q, log Σ exp(q·m) over the keys m, except those with its label in `without`."""
        left_out = self.labels == EMPTY  # (K,)
        if without is not None:
            left_out = left_out | (self.labels == without[:, None])  # (N, K)
        similarities = q @ self.keys.clone().T  # as they are now: `push` comes before the backward
        # Not −∞, whose gradient is NaN when all are left out.
        return similarities.masked_fill(left_out, torch.finfo(q.dtype).min).logsumexp(dim=1)

    def push(self, keys: Tensor, labels: Tensor, chosen: Tensor, leaves_gaps: bool = False) -> None:
        """With `leaves_gaps`, each key that is not chosen takes up an empty place."""
        if leaves_gaps:
            labels, chosen = labels.where(chosen, EMPTY), torch.ones_like(chosen)
        # Sorted rather than masked, as a mask would make the host wait for the GPU.
        left_out = torch.cat([~chosen, chosen.new_zeros(len(self.keys))])
        kept = left_out.byte().argsort(stable=True)[: len(self.keys)]
        self.keys.copy_(torch.cat([keys, self.keys])[kept])
        self.labels.copy_(torch.cat([labels, self.labels])[kept])
