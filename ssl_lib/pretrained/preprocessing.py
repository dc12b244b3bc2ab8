"""How an encoder wants its images: as our evaluation prepares them, or as its makers do."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
from PIL import Image

from ssl_lib.config.corruptions import CROP_FRACTION, SIDE
from ssl_lib.config.pixel_format import PHOTOS, PixelFormat
from ssl_lib.data.decode import resize_map, square, unit_range
from ssl_lib.data.formats.reading import Picture
from ssl_lib.data.pixels import read_rgb, read_square
from ssl_lib.errors import InputError

TIMM_KEYS = ("input_size", "interpolation", "mean", "std", "crop_pct", "crop_mode")

Json = dict[str, Any]
Prepared = dict[str, Any]  # `pixels` that are ready for the network, or else what the caches hold


@dataclass(frozen=True)
class Preprocessing:
    image_size: int
    crop_size: int
    crop_fraction: float
    # A download's own, which replaces the above: {"timm": its arguments} or {"transformers": …}.
    makers: Json | None = None
    pixels: PixelFormat = PHOTOS  # that of the images that it was trained or scored on

    @classmethod
    def in_metadata(cls, metadata: Json) -> Self:
        keys = "data.image_size", "data.crop_size", "eval.crop_fraction"
        image_size, crop_size, fraction = (metadata["settings"][key] for key in keys)
        pixels = PixelFormat.from_json(metadata.get("pixels"))
        return cls(image_size, crop_size, fraction, metadata.get("preprocessing"), pixels)

    def as_metadata(self, metadata: Json) -> Json:
        """That metadata, with this preprocessing in place of its own."""
        sizes = {"data.image_size": self.image_size, "data.crop_size": self.crop_size}
        settings = metadata["settings"] | sizes | {"eval.crop_fraction": self.crop_fraction}
        own = {"preprocessing": self.makers, "pixels": self.pixels.as_json()}
        return metadata | {"settings": settings, **own}

    @classmethod
    def of_makers(cls, makers: Json) -> Self:
        transform = makers_transform(json.dumps(makers))
        shapes = {transform(Image.new("RGB", size)).shape[1:] for size in ((64, 48), (48, 64))}
        (height, width), *others = shapes
        if others or height != width:
            raise InputError("Its preprocessing does not give square images of one size.")
        return cls(height, height, CROP_FRACTION, makers)

    def at_size(self, side: int) -> Self:
        """The same part of each image, at another size."""
        scale = side / self.crop_size
        makers = self.makers and {name: scaled(each, scale) for name, each in self.makers.items()}
        return replace(
            self, image_size=round(self.image_size * scale), crop_size=side, makers=makers
        )

    def for_corrupted_images(self) -> Self:
        """Those are centre crops already, so they are only resized, as they are for a trial."""
        cached = min(SIDE, round(CROP_FRACTION * self.image_size))
        return type(self)(self.crop_size if self.makers else cached, self.crop_size, 1.0)

    def __call__(
        self, picture: Picture, disparity: np.ndarray | None = None, dpt_size: int | None = None
    ) -> Prepared:
        """With a `disparity` map, or if there is none, with what DPT needs at `dpt_size`."""
        if self.makers:
            transform = makers_transform(json.dumps(self.makers))
            return {"pixels": transform(read_rgb(picture, self.pixels))}
        size, pixels = self.image_size, self.pixels
        if pixels.is_8_bit_rgb:  # it is then decoded only once, even with DPT
            picture, pixels = read_rgb(picture, pixels), PHOTOS
        bands, width, height = read_square(picture, pixels, size)
        bands = np.broadcast_to(bands, (pixels.channels, size, size))
        prepared = {"bands": bands, "aspect": width / height}
        if disparity is not None:
            prepared["depth"] = resize_map(unit_range(disparity), size)
        elif dpt_size:
            prepared["for_dpt"] = np.asarray(square(read_rgb(picture, pixels), dpt_size))
        return prepared


def scaled(settings: Json, scale: float) -> Json:
    """timm's or transformers' settings, with every length in pixels multiplied."""
    lengths: Json = {}
    for name in settings.keys() & {"size", "crop_size"}:
        lengths[name] = {k: side and round(side * scale) for k, side in settings[name].items()}
    if "input_size" in settings:
        channels, *sides = settings["input_size"]
        lengths["input_size"] = [channels, *(round(side * scale) for side in sides)]
    return settings | lengths


@cache
def makers_transform(as_json: str) -> Callable[[Image.Image], np.ndarray]:
    """The library's own code, so that the features are those that it would give."""
    ((library, settings),) = json.loads(as_json).items()
    if library == "timm":
        from timm.data import create_transform

        transform = create_transform(**{k: settings[k] for k in TIMM_KEYS if k in settings})
        return lambda image: transform(image).numpy()

    import transformers

    kind = getattr(transformers, settings["image_processor_type"], None)
    if not (isinstance(kind, type) and issubclass(kind, transformers.BaseImageProcessor)):
        raise InputError(f"transformers has no processor {settings['image_processor_type']}.")
    processor = kind.from_dict(settings)  # type: ignore[attr-defined]
    return lambda image: processor(images=image, return_tensors="pt")["pixel_values"][0].numpy()
