"""Contact sheets of a few images, taken through the same caches and code as in training."""

from dataclasses import replace
from string import ascii_lowercase

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from ssl_lib.augment.evaluation_views import centre_view
from ssl_lib.caches.catalog import Catalog
from ssl_lib.caches.corruption_arrays import CorruptedImages
from ssl_lib.caches.device_arrays import DeviceDataset
from ssl_lib.config.corruptions import SIDE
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
CPU = torch.device("cpu")


def preview_png(catalog: Catalog, config: Config, count: int = PHOTOS) -> bytes:
    """A row for each photo: as cached, as evaluated, in 3D, and as the queries of two steps."""
    photos = cache_a_few(catalog, count)
    split, indices = (
        DeviceDataset(catalog.images_of(photos, []).load(), CPU),
        np.arange(len(photos)),
    )
    images, aspects = split[indices]
    size = config.data.crop_size
    schedule = Schedule(config.train, len(split))
    loader = BatchLoader(config, schedule, split, catalog.views_of(photos))
    inputs = loader.augmenter.inputs
    centre = centre_view(images, aspects, inputs, size, config.eval.crop_fraction)
    columns = {"photo": (images, aspects), "evaluation": (unnormalize(centre, inputs), None)}
    for step in range(STEPS):
        source, params, *_ = loader.read(indices, step, size).to(CPU).unpack()
        sources = loader.source.images(source, len(params))
        queries = loader.augmenter.apply(sources, params).queries
        shown = ascii_lowercase[: loader.augmenter.views + SMALL_CROPS_SHOWN]
        for letter, uncropped, view in zip(shown, sources, queries, strict=False):
            name, is_full_size = f"{step + 1}{letter}", view.shape[-1] == size
            if catalog.views and is_full_size:
                columns[f"3D {name}: {config.views.synthesizer}"] = uncropped, aspects
            columns[f"{'view' if is_full_size else 'small crop'} {name}"] = (
                unnormalize(view, inputs),
                None,
            )

    strips = []
    for heading, (batch, shapes) in columns.items():
        strips.append(strip(heading, batch[:, inputs.slice_of(RGB)], shapes))
        if config.depth.channel:
            grey = batch[:, inputs.slice_of(DEPTH)].expand(-1, RGB.channels, -1, -1)
            strips.append(strip("its depth", grey, shapes))
    return to_png(Image.fromarray(np.hstack(strips)))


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
