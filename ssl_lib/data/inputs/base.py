"""What an input declares, and how several inputs are stacked into one tensor."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

from ssl_lib.config.architecture import Normalization
from ssl_lib.config.keys import declared_keys
from ssl_lib.config.pixel_format import PHOTOS, PixelFormat
from ssl_lib.config.settings import Config
from ssl_lib.registry import INPUTS

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Input:
    """Channels that are stored as whole numbers, and reach the transforms as floats in [0, 1]."""

    name: str
    dtype: str  # NumPy's name for the stored type
    max_value: int  # the stored value that becomes 1
    mean: tuple[float, ...]  # for each channel; the network is given (x − mean) / std
    std: tuple[float, ...]
    is_colour: bool  # if not, colour transforms skip it, and it only moves with the geometry
    enabled_by: str | None = None  # the setting that turns it on, unless it is always used

    @property
    def channels(self) -> int:
        return len(self.mean)

    @property
    def bytes_per_pixel(self) -> int:
        return self.channels * np.dtype(self.dtype).itemsize

    def field(self, side: int) -> tuple[str, tuple[int, int, int]]:
        """The type and shape of one square image, as a field of a NumPy record."""
        return self.dtype, (self.channels, side, side)


@dataclass(frozen=True)
class InputLayout:
    """The inputs of one network, stacked along the channel axis with the colour first."""

    inputs: tuple[Input, ...]

    @classmethod
    def of(cls, config: Config) -> "InputLayout":
        def is_used(each: Input) -> bool:
            return not each.enabled_by or declared_keys()[each.enabled_by].value_in(config)

        return cls(tuple(filter(is_used, every_input(config.data.pixels))))

    @classmethod
    def with_channels(cls, channels: int, pixels: PixelFormat = PHOTOS) -> "InputLayout":
        """The layout of a stored network, whose first layer takes this many channels."""
        inputs = every_input(pixels)
        totals = list(accumulate(each.channels for each in inputs))
        return cls(inputs[: totals.index(channels) + 1])

    def with_colour_statistics(self, statistics: Normalization | None) -> "InputLayout":
        if statistics is None:
            return self
        mean, std = statistics
        inputs = (replace(x, mean=mean, std=std) if x.is_colour else x for x in self.inputs)
        return InputLayout(tuple(inputs))

    @property
    def channels(self) -> int:
        return sum(each.channels for each in self.inputs)

    @property
    def colour_channels(self) -> int:
        return sum(each.channels for each in self.inputs if each.is_colour)

    @property
    def bands(self) -> int:
        """The channels that the image itself gives, which come before depth."""
        return sum(each.channels for each in self.inputs if not each.enabled_by)

    @property
    def mean(self) -> tuple[float, ...]:
        return tuple(value for each in self.inputs for value in each.mean)

    @property
    def std(self) -> tuple[float, ...]:
        return tuple(value for each in self.inputs for value in each.std)

    def slices(self) -> Iterator[tuple[Input, slice]]:
        """Each input, with its place on the channel axis."""
        ends = accumulate(each.channels for each in self.inputs)
        return ((x, slice(end - x.channels, end)) for x, end in zip(self.inputs, ends, strict=True))

    def slice_of(self, wanted: Input) -> slice:
        """An empty slice if this layout does not have that input."""
        return next((place for x, place in self.slices() if x.name == wanted.name), slice(0, 0))


def every_input(pixels: PixelFormat) -> tuple[Input, ...]:
    _, *others = INPUTS.values()
    return *image_inputs(pixels), *others


def image_inputs(pixels: PixelFormat) -> tuple[Input, ...]:
    """The image's colours, if it has any, and then its other bands."""
    rgb = replace(INPUTS["rgb"], dtype=f"u{pixels.bits // 8}", max_value=2**pixels.bits - 1)
    if pixels.is_rgb:
        return (rgb,)
    first = rgb.channels * pixels.has_colour
    mean, std = pixels.mean or (0.0,) * pixels.count, pixels.std or (1.0,) * pixels.count
    others = replace(rgb, name="bands", mean=mean[first:], std=std[first:], is_colour=False)
    return (rgb, others) if pixels.has_colour else (others,)


def standardize(images: "Tensor", means: Sequence[float], stds: Sequence[float]) -> "Tensor":
    """In place. It takes plain numbers, since a tensor of them would have to be uploaded."""
    for channel, (mean, std) in enumerate(zip(means, stds, strict=True)):
        if (mean, std) != (0, 1):
            images[:, channel].sub_(mean).div_(std)
    return images
