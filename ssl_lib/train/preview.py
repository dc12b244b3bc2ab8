"""Contact sheets of a few images, taken through the same caches and code as in training."""

import unicodedata
from dataclasses import replace
from string import ascii_lowercase
from textwrap import wrap

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from ssl_lib.augment.evaluation_views import centre_view
from ssl_lib.caches.catalog import Catalog
from ssl_lib.caches.corruption_arrays import CorruptedImages
from ssl_lib.caches.device_arrays import DeviceDataset
from ssl_lib.config.corruptions import SIDE
from ssl_lib.config.pixel_format import PixelFormat
from ssl_lib.config.settings import Config
from ssl_lib.data.decode import decode, square, to_png
from ssl_lib.data.inputs.base import InputLayout
from ssl_lib.data.inputs.depth import DEPTH
from ssl_lib.data.inputs.rgb import RGB
from ssl_lib.data.items import Item
from ssl_lib.train.loader import BatchLoader
from ssl_lib.train.schedule import Schedule

PHOTOS, STEPS, SMALL_CROPS_SHOWN = 8, 2, 2
TILE, GAP, HEADING, SHEET_COLUMNS = 128, 4, 22, 7
PHOTOS_IN_BANDS, BANDS_SHOWN = 3, 16
CAPTION_WIDTH, LETTERS = 168, 21  # in pixels, and in a line
CPU = torch.device("cpu")


def preview_png(catalog: Catalog, config: Config, count: int = PHOTOS) -> bytes:
    """A row for each photo: as cached, as evaluated, in 3D, and as the queries of two steps."""
    photos, config = cache_a_few(catalog, count), config.with_pixels(catalog.pixels)
    split = DeviceDataset(catalog.images_of(photos, []).load(config.data.disk_cap), CPU)
    indices = np.arange(len(photos))
    images, aspects = split[indices]
    size = config.data.crop_size
    schedule = Schedule(config.train, len(split))
    loader = BatchLoader(config, schedule, split, catalog.views_of(photos))
    inputs = loader.augmenter.inputs
    centre = centre_view(images, aspects, inputs, size, config.eval.crop_fraction)
    columns = {"photo": (images, aspects), "evaluation": (unnormalize(centre, inputs), None)}
    for step in range(STEPS):
        read = loader.read(indices, step, size).to(CPU).unpack()
        sources = loader.uncropped(read)
        queries = loader.augmenter.apply(sources, read.views).queries
        shown = ascii_lowercase[: loader.augmenter.views + SMALL_CROPS_SHOWN]
        for letter, uncropped, view in zip(shown, sources, queries, strict=False):
            name, is_full_size = f"{step + 1}{letter}", view.shape[-1] == size
            if catalog.views and is_full_size:
                columns[f"3D {name}: {config.views.synthesizer}"] = uncropped, aspects
            columns[f"{'view' if is_full_size else 'small crop'} {name}"] = (
                unnormalize(view, inputs),
                None,
            )

    strips = [captions(photos)]
    for heading, (batch, shapes) in columns.items():
        first_three = [place % inputs.bands for place in range(RGB.channels)]
        strips.append(strip(heading, batch[:, first_three], shapes))
        if config.depth.channel:
            strips.append(strip("its depth", in_grey(batch[:, inputs.slice_of(DEPTH)]), shapes))
    sheets = [np.hstack(strips)]
    if not catalog.pixels.is_rgb:
        sheets.append(every_band(images[:, : inputs.bands], aspects, photos, catalog.pixels))
    width = max(sheet.shape[1] for sheet in sheets)
    margins = [[(0, 0), (0, width - sheet.shape[1]), (0, 0)] for sheet in sheets]
    padded = [np.pad(*each, constant_values=255) for each in zip(sheets, margins, strict=True)]
    return to_png(Image.fromarray(np.vstack(padded)))


def every_band(
    images: Tensor, aspects: np.ndarray, photos: list[Item], pixels: PixelFormat
) -> np.ndarray:
    """The first few images again, with a grey tile for each of their first bands."""
    images, numbers = images[:PHOTOS_IN_BANDS], pixels.numbers[:BANDS_SHOWN]
    strips = [strip(f"band {n}", in_grey(images[:, [at]]), aspects) for at, n in enumerate(numbers)]
    return np.hstack([captions(photos[:PHOTOS_IN_BANDS]), *strips])


def in_grey(channel: Tensor) -> Tensor:
    return channel.expand(-1, RGB.channels, -1, -1)


def captions(photos: list[Item]) -> np.ndarray:
    """A column with each row's label, group and path."""
    pitch, font = TILE + GAP, ImageFont.load_default(13)
    column = Image.new("RGB", (CAPTION_WIDTH, HEADING + pitch * len(photos)), "white")
    for row, photo in enumerate(photos):
        group = [f"group {photo.group}"] if photo.group else []
        texts = photo.label or "no label", *group, photo.name
        lines = [
            (line, "black" if place == 0 else "dimgrey")
            for place, text in enumerate(map(drawable, texts))
            for line in wrap(text[-3 * LETTERS :], LETTERS, max_lines=4)
        ]
        for number, (line, colour) in enumerate(lines[:7]):
            ImageDraw.Draw(column).text(
                (4, HEADING + row * pitch + 17 * number), line, colour, font
            )
    return np.asarray(column)


def drawable(text: str) -> str:
    """Pillow's own font has little beyond ASCII, so accents are dropped and the rest is escaped."""
    letters = (x for x in unicodedata.normalize("NFD", text) if not unicodedata.combining(x))
    return "".join(letters).encode("unicode_escape").decode()


def corruptions_png(sets: list[CorruptedImages]) -> bytes:
    """The first image of each set."""
    across, (width, height) = min(len(sets), SHEET_COLUMNS), (SIDE + GAP, SIDE + GAP + HEADING)
    sheet = Image.new("RGB", (across * width, -(-len(sets) // across) * height), "white")
    for number, images in enumerate(sets):
        (row,) = images.rgb.shards.rows(images.rgb.keys[:1], images.rgb.among)
        left, top = number % across * width, number // across * height
        sheet.paste(square(decode(row["image"]), SIDE), (left, top + HEADING))
        label = f"{images.corruption}, severity {images.severity}"
        ImageDraw.Draw(sheet).text((left + 2, top + 3), label, "black", ImageFont.load_default(14))
    return to_png(sheet)


def cache_a_few(catalog: Catalog, count: int) -> list[Item]:
    """The first training photos, cached in this process if they are not yet."""
    while True:  # an unreadable one changes the splits, and so which are first
        photos = catalog.split()[0].train[:count]
        if not (missing := catalog.images.missing(photos)):
            break
        catalog.images.build(missing)
    few = replace(catalog.split()[0], train=photos, selection=[])
    for stage, items in catalog.later_needs(few, with_test=False):
        if missing := stage.missing(items):
            stage.build(missing)
    return photos


def unnormalize(view: Tensor, inputs: InputLayout) -> Tensor:
    mean, std = (torch.tensor(each).view(-1, 1, 1) for each in (inputs.mean, inputs.std))
    return view * std + mean


def strip(heading: str, batch: Tensor, aspects: np.ndarray | None) -> np.ndarray:
    """A column of tiles. Given `aspects`, each gets its original's proportions back."""
    pitch = TILE + GAP
    column = Image.new("RGB", (pitch, HEADING + pitch * len(batch)), "white")
    ImageDraw.Draw(column).text((2, 3), heading, "black", ImageFont.load_default(14))
    for row, pixels in enumerate((batch.clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1)):
        aspect = 1 if aspects is None else aspects[row]
        shape = max(1, round(TILE * min(1, aspect))), max(1, round(TILE * min(1, 1 / aspect)))
        tile = Image.fromarray(pixels.numpy()).resize(shape, Image.Resampling.NEAREST)
        column.paste(tile, (0, HEADING + row * pitch))
    return np.asarray(column)
