"""What happens at each step, as a function of the seed and the step alone.

Nothing here has state, so a resumed trial sees what an undisturbed one does.
"""

import math
from dataclasses import dataclass

import numpy as np

from ssl_lib.config.settings import Train

REFERENCE_BATCH = 256
ORDER, AUGMENTATION, METHOD, CAMERAS = range(4)  # independent random streams


@dataclass(frozen=True)
class Schedule:
    train: Train
    images: int

    @property
    def batch_size(self) -> int:
        return min(self.train.batch_size, self.images)

    @property
    def steps_per_epoch(self) -> int:
        return self.images // self.batch_size

    @property
    def steps(self) -> int:
        return self.train.epochs * self.steps_per_epoch

    def batches(self, epoch: int) -> np.ndarray:
        """(steps, batch) indices. Images left over sit this epoch out: BN needs whole batches."""
        order = np.random.default_rng((self.train.seed, ORDER, epoch)).permutation(self.images)
        return order[: self.steps_per_epoch * self.batch_size].reshape(-1, self.batch_size)

    def rng(self, step: int, stream: int = AUGMENTATION) -> np.random.Generator:
        return np.random.default_rng((self.train.seed, stream, step))

    def torch_seed(self, epoch: int) -> int:
        """For the draws that a method makes itself."""
        return int(np.random.default_rng((self.train.seed, METHOD, epoch)).integers(2**32))

    def lr(self, step: int) -> float:
        peak, progress = self.train.lr * self.train.lr_scale, step / self.steps
        if self.train.scale_lr_by_batch:
            peak *= self.batch_size / REFERENCE_BATCH
        if self.train.schedule == "step":
            return peak * 0.1 ** ((progress >= 0.6) + (progress >= 0.8))
        return peak * (1 + math.cos(math.pi * progress)) / 2
