"""The formats that Pillow opens. It keeps only 8 bits of colour, so imagecodecs reads any more."""

import io
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image

from ssl_lib.data.decode import Unreadable, identify, open_image, orientation_of, upright
from ssl_lib.data.formats import tiff
from ssl_lib.data.formats.raster import ORDINARY, Header, Raster, bands_first, reading

JPEG = b"\xff\xd8\xff"
PNG_BANDS = {0: 1, 2: 3, 4: 2, 6: 4}  # by its colour type
JPEG_2000_SIZES = b"\xff\x4f\xff\x51"  # the markers that start its code stream


def header(content: bytes) -> Header:
    if content.startswith(JPEG):
        return ORDINARY
    image = identify(content)
    if not (bands := deep_bands(image, content)):
        return header_of(image)._replace(frames=count_frames(image))
    return Header(bands, False, bands > 2, has_alpha=bands in (2, 4), is_ordinary=False)


def header_of(image: Image.Image) -> Header:
    if image.mode.startswith(("I", "F")):
        return Header(1, is_8_bit=False, is_rgb=False, is_ordinary=False)
    return Header(4, has_alpha=True) if image.has_transparency_data else ORDINARY


def count_frames(image: Image.Image) -> int:
    """Damage to a later frame is no reason to skip the first."""
    with suppress(Unreadable), reading(str(image.format)):
        return getattr(image, "n_frames", 1)
    return 1


def deep_bands(image: Any, content: bytes) -> int:
    """How many bands a file has whose values Pillow would change, or 0 for any other."""
    if image.format == "PNG" and content[24] == 16:
        return PNG_BANDS[content[25]]
    if image.format == "JPEG2000" and (at := content.find(JPEG_2000_SIZES)) >= 0:
        return len(image.getbands()) if content[at + 42 : at + 43] > bytes([7]) else 0
    if image.format == "PPM" and image.mode == "RGB" and image.tile[0].codec_name == "ppm":
        return 3 if image.tile[0].args[-1] > 255 else 0
    return 0


def raster(content: bytes) -> Raster:
    image: Any = identify(content)
    if not (bands := deep_bands(image, content)):
        return raster_of(open_image(content))
    with reading(image.format):
        values = bands_first(deep_values(image, content))[:bands]
    turn = orientation_of(Image.open(io.BytesIO(content))) if "exif" in image.info else 1
    return Raster(tiff.upright(values, turn), has_alpha=bands in (2, 4))


def deep_values(image: Any, content: bytes) -> np.ndarray:
    import imagecodecs

    if image.format == "PNG":
        return imagecodecs.png_decode(content)
    if image.format == "JPEG2000":
        return imagecodecs.jpeg2k_decode(content)
    values = np.frombuffer(content, ">u2", 3 * image.width * image.height, image.tile[0].offset)
    return values.reshape(image.height, image.width, 3).astype(np.uint16)


def raster_of(image: Image.Image) -> Raster:
    described, image = header_of(image), upright(image)
    if described.is_ordinary:
        image = image.convert("RGBA" if described.has_alpha else "RGB")
    return Raster(bands_first(np.asarray(image)), described.has_alpha)
