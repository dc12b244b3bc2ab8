"""`predictions.png`: a few test images with their annotations, above what was predicted."""

import colorsys
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from ssl_lib.data.decode import to_png
from ssl_lib.transfer.data.benchmark import VOID, Benchmark, Thing

SHOWN, TILE, GAP, SURE = 6, 256, 4, 0.5
COLOURS = (
    np.array([colorsys.hsv_to_rgb(n * 0.145 % 1, 1, 1 - n // 7 % 3 / 4) for n in range(256)]) * 255
)
COLOURS[VOID] = 0


def predictions_png(benchmark: Benchmark, task: str, predictions: Sequence[Any]) -> bytes:
    """Draws the first test photos with their annotations and the predictions."""
    step = TILE + GAP
    sheet = Image.new("RGB", (len(predictions) * step - GAP, 2 * step - GAP), "white")
    for column, (photo, found) in enumerate(zip(benchmark.test, predictions, strict=False)):
        image = photo.image()
        if task == "semantic":
            tiles = [fitted(tinted(image, each, each >= 0)) for each in (photo.regions(), found)]
        else:
            both = photo.things(), [each for each in found if each.score >= SURE]
            tiles = [marked(image, x, benchmark.classes, task == "instance") for x in both]
        for row, tile in enumerate(tiles):
            sheet.paste(tile, (column * step, row * step))
    return to_png(sheet)


def tinted(image: Image.Image, labels: Any, where: np.ndarray) -> Image.Image:
    grey = np.asarray(image.convert("L"))[..., None]
    blend = np.where(where[..., None], 0.4 * grey + 0.6 * COLOURS[labels], np.asarray(image))
    return Image.fromarray(blend.astype(np.uint8))


def fitted(image: Image.Image) -> Image.Image:
    width, height = (max(1, round(side * TILE / max(image.size))) for side in image.size)
    return image.resize((width, height))


def marked(
    image: Image.Image, things: Sequence[Thing], classes: list[str], with_masks: bool
) -> Image.Image:
    image = image.convert("L").convert("RGB") if with_masks else image
    for thing in things if with_masks else ():
        image = tinted(image, thing.label % VOID, thing.mask(image.size))
    pen = ImageDraw.Draw(tile := fitted(image))
    for thing in things:
        colour = tuple(COLOURS[thing.label % VOID].astype(int).tolist())
        box = [edge * TILE / max(image.size) for edge in thing.box]
        pen.rectangle(box, outline=colour, width=2)
        pen.text(
            (box[0] + 3, box[1] + 1),
            classes[thing.label],
            "white",
            stroke_width=1,
            stroke_fill="black",
        )
    return tile
