"""Reads an image in a data set's pixel format: its chosen bands, on the data set's scale."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from PIL import Image

from ssl_lib.config.pixel_format import COLOURS, PixelFormat
from ssl_lib.data.decode import Unreadable, as_shown, decode, square
from ssl_lib.data.formats.raster import Raster
from ssl_lib.data.formats.reading import Picture, read_header, read_raster


def read_rgb(picture: Picture, pixels: PixelFormat) -> Image.Image:
    """At 8 bits and at full size, for whatever takes only RGB."""
    if not pixels.bands and pixels.is_rgb and read_header(picture).is_ordinary:
        return as_shown(picture) if isinstance(picture, Image.Image) else decode(picture)
    bands = islice(scaled_bands(read_raster(picture), pixels), COLOURS)
    three = [np.rint(band * 255, out=band).astype(np.uint8) for band in bands]
    return Image.merge("RGB", [Image.fromarray(x) for x in (three * COLOURS)[:COLOURS]])


def read_square(picture: Picture, pixels: PixelFormat, side: int) -> tuple[np.ndarray, int, int]:
    """(bands, side, side) at the format's bit depth, with the original's width and height."""
    if pixels.is_8_bit_rgb:
        image = read_rgb(picture, pixels)
        return np.asarray(square(image, side)).transpose(2, 0, 1), *image.size
    raster, most = read_raster(picture), 2**pixels.bits - 1
    images = (Image.fromarray(band) for band in scaled_bands(raster, pixels))
    bands = np.stack([np.asarray(square(image, side)) for image in images])
    levels = (bands.clip(0, 1) * most).round().astype(f"u{pixels.bits // 8}")
    return np.broadcast_to(levels, (max(len(levels), pixels.count), side, side)), *raster.size


def scaled_bands(raster: Raster, pixels: PixelFormat) -> Iterator[np.ndarray]:
    """Each band in turn, as float32 in [0, 1]. Pixels that have no data are 0."""
    opacity = None
    if raster.has_alpha and not pixels.bands:
        alpha = raster.values[-1]
        opacity = alpha / np.float32(1 if alpha.dtype.kind == "f" else np.iinfo(alpha.dtype).max)
    for place, values in enumerate(chosen_bands(raster, pixels)):
        low, high = 0.0, 255.0
        if not raster.is_8_bit:
            if not pixels.low:
                raise Unreadable("more than 8 bits, for which there is no scale")
            low, high = (each[place % len(each)] for each in (pixels.low, pixels.high))
        exact = "f8" if values.dtype.itemsize > 2 and values.dtype != "f4" else "f4"
        band = np.subtract(values, low, dtype=exact)
        band = np.divide(band.clip(0, high - low, out=band), high - low, out=band)
        band[~raster.is_valid(values)] = 0
        band = np.ascontiguousarray(band, np.float32)
        yield band if opacity is None else 1 + opacity * (band - 1)


def chosen_bands(raster: Raster, pixels: PixelFormat) -> list[np.ndarray]:
    if reason := why_not_readable(len(raster.values), raster.has_alpha, pixels):
        raise Unreadable(reason)
    if pixels.bands:
        return [raster.values[number - 1] for number in pixels.bands]
    return list(raster.values[: len(raster.values) - raster.has_alpha])


def why_not_readable(bands: int, has_alpha: bool, pixels: PixelFormat) -> str | None:
    if pixels.bands and not pixels.is_every_band:
        last = max(pixels.bands)
        return f"{count_bands(bands)}, where band {last} is wanted" if bands < last else None
    bands -= has_alpha and not pixels.bands
    if pixels.is_rgb and not pixels.bands:
        reason = f"{count_bands(bands)}, where RGB or grey is wanted"
        return None if bands in (1, COLOURS) else reason
    return f"{count_bands(bands)}, and not {pixels.count}" if bands != pixels.count else None


def count_bands(number: int) -> str:
    return f"{number} band{'s' * (number != 1)}"
