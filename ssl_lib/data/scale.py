"""Finds the one scale that serves all of a data set's images, from a sample of them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ssl_lib.config.pixel_format import PixelFormat
from ssl_lib.data.formats.raster import Raster
from ssl_lib.data.pixels import chosen_bands

VALUES_PER_BAND = 2**14  # of each image
TAIL = 0.001  # the share of the values, at either end, that may be outliers
FLAT = 1 / 256  # of the range; an image that spans less is one shade of grey at 8 bits
MANY_LEVELS = 64  # images with fewer distinct values are masks or charts
SIXTEEN_BITS = 2**16 - 1


@dataclass(frozen=True)
class Sample:
    """Some valid values of each of one image's bands, with its least and its greatest."""

    name: str
    bands: list[np.ndarray]
    dtype: np.dtype

    @classmethod
    def of(cls, name: str, raster: Raster, pixels: PixelFormat) -> "Sample":
        bands = []
        for band in chosen_bands(raster, pixels):
            values = band[raster.is_valid(band)]
            if len(values) > VALUES_PER_BAND:
                some = np.random.default_rng(0).choice(values, VALUES_PER_BAND)
                values = np.append(some, [values.min(), values.max()])
            bands.append(values.astype(np.float64))
        return cls(name, (bands * pixels.count)[: pixels.count], raster.values.dtype)

    def scaled(self, pixels: PixelFormat) -> list[np.ndarray]:
        """Not clipped, so that what lies outside the scale shows."""
        if self.dtype == np.uint8:
            return [band / 255 for band in self.bands]
        lows, highs = (np.resize(each, len(self.bands)) for each in (pixels.low, pixels.high))
        return [(x - a) / (b - a) for x, a, b in zip(self.bands, lows, highs, strict=True)]


def with_scale(pixels: PixelFormat, samples: list[Sample]) -> PixelFormat:
    """Red, green and blue share one scale, which keeps their hue. Other bands have their own."""
    deep = [each for each in samples if each.dtype != np.uint8]
    bands = [np.concatenate([x.bands[place] for x in deep]) for place in range(pixels.count)]
    shared = min(3, pixels.count) if pixels.has_colour else 0
    ranges = [range_of(np.concatenate(bands[:shared]))] * shared if shared else []
    ranges += map(range_of, bands[shared:])
    if pixels.is_rgb and all(each.dtype == np.uint16 for each in deep):
        # Values that span most of their type were scaled by whoever saved them.
        ranges = [(0, SIXTEEN_BITS) if b - a > SIXTEEN_BITS / 2 else (a, b) for a, b in ranges]
    low, high = zip(*ranges, strict=True)
    return replace(pixels, low=low, high=high)


def range_of(values: np.ndarray) -> tuple[float, float]:
    """The least and the greatest value, apart from outliers such as hot pixels.

    Those lie farther beyond the bulk of the values than that bulk is wide.
    """
    if not len(values):
        return 0, 1
    first, last = np.quantile(values, [TAIL, 1 - TAIL], method="nearest")
    if width := last - first:
        values = values[(values >= first - width) & (values <= last + width)]
    low, high = float(values.min()), float(values.max())
    return low, high if high > low else low + max(1, abs(low))


def with_statistics(pixels: PixelFormat, samples: list[Sample]) -> PixelFormat:
    scaled = zip(*(each.scaled(pixels) for each in samples), strict=True)
    bands = [x if len(x := np.concatenate(each).clip(0, 1)) else np.zeros(1) for each in scaled]
    mean = tuple(round(float(band.mean()), 4) for band in bands)
    return replace(pixels, mean=mean, std=tuple(round(float(x.std()), 4) or 1.0 for x in bands))


def clipped_share(pixels: PixelFormat, samples: list[Sample]) -> float:
    bands = [band for x in samples if x.dtype != np.uint8 for band in x.scaled(pixels)]
    outside = sum(int(((band < 0) | (band > 1)).sum()) for band in bands)
    return outside / max(1, sum(map(len, bands)))


def lone_extreme(samples: list[Sample]) -> float | None:
    """A least or greatest value that lies so far from all others that it may mean no data."""
    bands = [band for each in samples if each.dtype != np.uint8 for band in each.bands]
    if len(values := np.unique(np.concatenate([[], *bands]))) > MANY_LEVELS:
        for extreme, nearest, farthest in values[[0, 1, -1]], values[[-1, -2, 0]]:
            if abs(extreme - nearest) > abs(nearest - farthest):
                return float(extreme)
    return None


def notes_on_scale(pixels: PixelFormat, samples: list[Sample]) -> Iterable[str]:
    scaled = {x.name: x.scaled(pixels) for x in samples if x.dtype != np.uint8}
    if share := clipped_share(pixels, samples):
        yield (
            f"In a sample of the images, {100 * share:.2g}% of the values "
            "lie outside the scale, and are clipped. data.range sets the scale."
        )
    if (extreme := lone_extreme(samples)) in (*pixels.low, *pixels.high):
        yield (
            f"The scale reaches to {extreme:g}, which is far from every other value and may stand "
            "for no data. If it does, data.range sets a scale without it."
        )
    flat = [name for name, each in scaled.items() if max(map(spread, each)) < FLAT]
    if len(flat) > len(scaled) / 5:
        yield (
            f"{len(flat)} of a sample of {len(scaled)} images are nearly one shade on this scale, "
            f"such as {flat[0]}. Their units may differ from the others', or an extreme value may "
            "stand for no data. data.range sets the scale."
        )


def spread(band: np.ndarray) -> float:
    return float(np.ptp(np.quantile(band.clip(0, 1), [0.1, 0.9]))) if len(band) else 0
