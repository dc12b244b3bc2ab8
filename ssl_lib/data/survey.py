"""Chooses a data set's pixel format, from every image's header and the values of a sample."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple, TypeVar

import numpy as np

from ssl_lib.config.pixel_format import COLOURS, PixelFormat
from ssl_lib.config.settings import MAX_BANDS, Data
from ssl_lib.data.decode import Unreadable, identify
from ssl_lib.data.formats.raster import Header, Raster
from ssl_lib.data.formats.reading import Picture, read_raster
from ssl_lib.data.pixels import count_bands, why_not_readable
from ssl_lib.data.scale import Sample, clipped_share, notes_on_scale, with_scale, with_statistics
from ssl_lib.errors import InputError, some
from ssl_lib.io.progress import concurrently

SAMPLED, SAMPLED_FOR_ALPHA, SAMPLED_FOR_CLIPPING = 200, 16, 32  # images
STRAY = 0.01  # up to this share of deeper files does not make a data set of photos 16-bit
PARTLY_TRANSPARENT = 0.5  # with more such pixels than this, an alpha band looks like data
MOST_FOR_ALPHA = 2**24  # pixels; a larger image is not decoded only for that note
NOTED, REFUSED = 0.01, 0.9  # shares of new images' values that a stored scale clips

Result = TypeVar("Result")


class Surveyed(NamedTuple):
    name: str
    header: Header
    read: Callable[[], Picture]


def choose_bands(headers: Mapping[str, Header], data: Data) -> PixelFormat:
    """The format, still without a scale. `headers` are those of all the images, by name."""
    counts = Counter(x.bands if data.bands else x.visible_bands for x in headers.values())
    bands = tuple(range(1, max(counts, default=COLOURS) + 1)) if data.bands == "all" else data.bands
    check_bands(headers, counts, data)
    count = len(bands) if bands else max(counts, default=COLOURS)
    is_declared = all(each.is_rgb for each in headers.values()) and bands and bands[:3] == (1, 2, 3)
    deep = sum(not each.is_8_bit for each in headers.values())
    return PixelFormat(
        count,
        bands,
        is_every_band=data.bands == "all",
        has_colour=count in (1, COLOURS) or bool(is_declared),
        bits=16 if deep > STRAY * len(headers) else 8,
    )


def check_bands(headers: Mapping[str, Header], counts: Counter[int], data: Data) -> None:
    def example(number: int) -> str:
        name = next(
            name
            for name, each in headers.items()
            if (each.bands if data.bands else each.visible_bands) == number
        )
        more = f" and {counts[number] - 1:,} more have" if counts[number] > 1 else " has"
        return f"{name}{more} {count_bands(number)}"

    most, least = max(counts, default=COLOURS), min(counts, default=COLOURS)
    if not data.bands and most > COLOURS:
        raise InputError(
            f"{example(most)}. Say which to read: --set data.bands=all, or a list such as "
            '--set "data.bands=[3, 2, 1]", in which the first three stand for red, green and blue.'
        )
    if len(counts) > 1 and (data.bands == "all" or (not data.bands and 2 in counts)):
        raise InputError(
            f"The images differ in their bands: {some([*map(example, counts)])}. "
            "List those that they all have in data.bands."
        )
    if data.bands == "all" and most > MAX_BANDS:
        raise InputError(f"data.bands: {example(most)}, and the limit is {MAX_BANDS}. List some.")
    if data.bands and data.bands != "all" and least < max(data.bands):
        raise InputError(f"data.bands asks for band {max(data.bands)}, but {example(least)}.")


def measure(
    pixels: PixelFormat, images: list[Surveyed], data: Data
) -> tuple[PixelFormat, list[str]]:
    """The format with the scale and statistics that it lacks, from the first of these images."""
    notes = [] if pixels.bands else list(notes_on_alpha(images))
    deep = [each for each in images if not each.header.is_8_bit]
    if data.range and deep:
        pixels = replace(pixels, low=data.range[:1], high=data.range[1:])
    elif data.range:
        notes.append("data.range has no effect, since no image has more than 8 bits.")
    needs_statistics = not (pixels.is_rgb or pixels.mean)
    if not (deep or needs_statistics):
        return pixels, notes

    samples = of_readable(deep or images, SAMPLED, partial(Sample.of, pixels=pixels))
    if not samples:  # each image is then skipped, with its own reason
        return replace(pixels, low=pixels.low or (0,), high=pixels.high or (1,)), notes
    if deep and not pixels.low:
        pixels = with_scale(pixels, samples)
    if needs_statistics:
        pixels = with_statistics(pixels, samples)
    return pixels, [*notes, *notes_on_scale(pixels, samples)]


def of_readable(
    images: list[Surveyed], most: int, function: Callable[[str, Raster], Result]
) -> list[Result]:
    def attempt(image: Surveyed) -> list[Result]:
        try:
            return [function(image.name, read_raster(image.read()))]
        except Unreadable:
            return []

    results = concurrently(attempt, images[:most], "Sampling", "images' values", threads=4)
    return [each for result in results for each in result]


def notes_on_alpha(images: Iterable[Surveyed]) -> Iterator[str]:
    def looks_like_data(name: str, raster: Raster) -> str | None:
        alpha = raster.values[-1, ::3, ::3]
        is_partial = (alpha > alpha.min()) & (alpha < alpha.max())
        return name if np.mean(is_partial) > PARTLY_TRANSPARENT else None

    with_alpha = list(islice((each for each in images if each.header.has_alpha), SAMPLED_FOR_ALPHA))
    with_alpha = [each for each in with_alpha if not is_large(each)]
    if names := [*filter(None, of_readable(with_alpha, len(with_alpha), looks_like_data))]:
        yield (
            f"The last band of images such as {names[0]} is marked as transparency, so they are "
            "laid on white, but it looks like data. If it is, --set data.bands=all reads it as a "
            'band, and --set "data.bands=[1, 2, 3]" leaves it out.'
        )


def is_large(image: Surveyed) -> bool:
    if not image.header.is_ordinary:
        return False  # it is decoded whole in any case
    picture = image.read()
    width, height = (identify(picture) if isinstance(picture, bytes) else picture).size
    return width * height > MOST_FOR_ALPHA


def notes_on_frames(headers: Mapping[str, Header]) -> Iterator[str]:
    if names := [name for name, each in headers.items() if each.frames > 1]:
        yield f"Only the first of their several frames or pages is read: {some(names, 3)}."


def check_fit(pixels: PixelFormat, headers: Mapping[str, Header]) -> None:
    """Refuses at once images of which none has an encoder's bands."""
    misfits = {name: why_not_readable(x.bands, x.has_alpha, pixels) for name, x in headers.items()}
    if misfits and all(misfits.values()):
        name, reason = next(iter(misfits.items()))
        raise InputError(f"This encoder takes {pixels.kind}, but {name} has {reason}.")


def share_outside(pixels: PixelFormat, images: list[Surveyed]) -> float:
    deep = [each for each in images if not each.header.is_8_bit]
    samples = of_readable(deep, SAMPLED_FOR_CLIPPING, partial(Sample.of, pixels=pixels))
    return clipped_share(pixels, samples)


def describe_clipping(pixels: PixelFormat, share: float) -> str:
    return (
        f"This encoder reads images as {pixels}, and in a sample of these {share:.0%} of the "
        "values lie outside that scale. If their units differ, embed takes a scale in data.range."
    )


def check_scale(pixels: PixelFormat, images: list[Surveyed]) -> list[str]:
    """Refuses images that an encoder's stored scale would flatten. Returns any note."""
    if (share := share_outside(pixels, images)) > REFUSED:
        raise InputError(describe_clipping(pixels, share))
    return [describe_clipping(pixels, share)] * (share > NOTED)
