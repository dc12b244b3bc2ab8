"""What a transform declares, and what it is told about the view that it helps to make."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from torch import Tensor

from ssl_lib.config.declare import Section
from ssl_lib.data.inputs.base import InputLayout


@dataclass(frozen=True)
class ViewSpec:
    """One view of every image in a batch, before anything has been drawn for it."""

    number: int  # counted from 0, with the small crops last
    size: int
    is_small_crop: bool
    source_size: int  # the side of the cached images that it is cut from
    aspects: np.ndarray  # (N,): the originals' width / height
    inputs: InputLayout
    depth_dropout: float
    eligible: np.ndarray | bool = True  # `views.base_prob` exempts some images from colour changes

    @property
    def count(self) -> int:
        return len(self.aspects)

    def choose(
        self, rng: np.random.Generator, probability: float, in_second: float | None = None
    ) -> np.ndarray | None:
        """(N,): which images a transform applies to, or None if the probability is 0.

        `in_second`, if it is given, is the probability in every second view.
        """
        if self.number % 2 and in_second is not None:
            probability = in_second
        drawn = rng.random(self.count) < probability
        return drawn & self.eligible if probability else None


class Transform:
    """One step of augmentation. `draw` runs on the host, and `apply` on the device."""

    class Settings(Section):
        """Its own settings, which become `augment.*`. By default they must change no view."""

    # `colour` is given the colour channels alone, and `bands` all of the image's own, but no depth.
    # `geometry` moves every channel alike, `values` changes any channel where it lies, and `mixing`
    # does so in the queries but not in the keys.
    effect: ClassVar[Literal["colour", "bands", "geometry", "values", "mixing"]]

    @staticmethod
    def draw(rng: np.random.Generator, settings: Any, view: ViewSpec) -> Any:
        """Every choice for one view, as arrays and numbers in a tuple, or None to be skipped."""
        raise NotImplementedError

    @staticmethod
    def apply(images: Tensor, params: Any) -> Tensor:
        """`params` is what was drawn, with tensors for its arrays. No shape may depend on those."""
        raise NotImplementedError


def per_image(values: Tensor) -> Tensor:
    """(N,) → (N, 1, 1, 1), which broadcasts over each image."""
    return values.view(-1, 1, 1, 1)
