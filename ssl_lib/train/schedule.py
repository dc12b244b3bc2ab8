"""What happens at each step, as a function of the seed and the step alone.

Nothing here has state, so a resumed trial sees what an undisturbed one does.
"""

import math
from dataclasses import dataclass

import numpy as np

from ssl_lib.config.settings import Train

REFERENCE_BATCH = 256
SIZE_STAGES, SIZE_STEP, LEAST_SIZE = 4, 8, 16  # of progressive resolution; sizes in pixels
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

    def crop_sizes(self, full: int) -> list[int]:
        """The views' size in each quarter of the steps.

        A GPU captures or compiles each size anew.
        """
        shares = np.linspace(self.train.start_size, 1, SIZE_STAGES).tolist()
        rounded = (full - SIZE_STEP * round(full * (1 - share) / SIZE_STEP) for share in shares)
        return [max(LEAST_SIZE, size) for size in rounded]

    def crop_size(self, step: int, full: int) -> int:
        """The views' size at a step.

        It is counted from the end, so that every trial ends at full size.
        """
        steps_left = max(0, self.steps - 1 - step)
        return self.crop_sizes(full)[::-1][SIZE_STAGES * steps_left // max(1, self.steps)]

    def rng(self, step: int, stream: int = AUGMENTATION) -> np.random.Generator:
        return np.random.default_rng((self.train.seed, stream, step))

    def torch_seed(self, epoch: int) -> int:
        """The seed of torch's generator in an epoch, for the draws that a method makes itself."""
        return int(np.random.default_rng((self.train.seed, METHOD, epoch)).integers(2**32))

    @property
    def peak_lr(self) -> float:
        peak = self.train.lr * self.train.lr_scale
        return peak * (self.batch_size / REFERENCE_BATCH) if self.train.scale_lr_by_batch else peak

    def lr(self, step: int) -> float:
        peak = self.peak_lr
        warmup = math.floor(self.train.warmup * self.steps + 1e-9)  # in steps
        if step < warmup:
            peak *= (step + 1) / warmup
        if self.train.schedule == "step":
            return peak * 0.1 ** sum(step / self.steps >= drop for drop in (0.6, 0.8))
        progress = max(0, step - warmup) / (self.steps - warmup)
        return peak * (1 + math.cos(math.pi * progress)) / 2
