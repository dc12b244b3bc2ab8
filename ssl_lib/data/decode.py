"""Ordinary 8-bit images to pixels, as a viewer shows them, and pixels to PNG."""

import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

MAX_PIXELS = 150_000_000
TOO_LARGE = f"more than the limit of {MAX_PIXELS:,} pixels"
LARGE, STRIP = 50_000_000, 64  # pixels, and the rows of such an image that are converted at once
WHITE = (255, 255, 255, 255)
MALFORMED = (OSError, SyntaxError, ValueError, TypeError, EOFError, struct.error)  # from Pillow
TURNS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Unreadable(Exception):
    """These bytes are no usable image; the message says why."""


@contextmanager
def pillow_errors() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            yield
    except Image.DecompressionBombError:
        raise Unreadable(TOO_LARGE) from None
    except UnidentifiedImageError:
        raise Unreadable("not in an image format that can be read") from None
    except MALFORMED as error:
        raise Unreadable(f"damaged: {error}") from None


def identify(content: bytes) -> Image.Image:
    """With its header read, but not yet its pixels."""
    if not content:
        raise Unreadable("empty file")
    with pillow_errors():
        image = Image.open(io.BytesIO(content))
    if image.width * image.height > MAX_PIXELS:
        raise Unreadable(TOO_LARGE)
    return image


def open_image(content: bytes) -> Image.Image:
    """The first frame, fully read, with its own mode and orientation."""
    image = identify(content)
    with pillow_errors():
        image.load()
    return image


def orientation_of(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except MALFORMED:  # viewers show such a photo as it is stored
        return 1


def upright(image: Image.Image) -> Image.Image:
    """Applies the EXIF orientation. Pillow's `exif_transpose` fails on any mistyped tag."""
    turn = TURNS.get(orientation_of(image))
    return image if turn is None else image.transpose(turn)


def decode(content: bytes) -> Image.Image:
    return as_shown(open_image(content))


def as_shown(image: Image.Image) -> Image.Image:
    """Upright and in RGB. A very large image is halved, so that memory holds no second copy."""
    if image.width * image.height <= LARGE or image.mode == "F":
        return as_rgb(upright(image))
    half = Image.new("RGB", (-(-image.width // 2), -(-image.height // 2)))
    for top in range(0, image.height, STRIP):
        strip = image.crop((0, top, image.width, min(top + STRIP, image.height)))
        half.paste(as_rgb(strip).reduce(2), (0, top // 2))
    turn = TURNS.get(orientation_of(image))
    return half if turn is None else half.transpose(turn)


def as_rgb(image: Image.Image) -> Image.Image:
    """8-bit, with anything transparent laid on white.

    Deeper images come here only in transfer, and in a sweep that began with version 0.1.0.
    """
    if image.mode.startswith("I"):  # Pillow's own conversion clips these at 255
        image = Image.fromarray((np.asarray(image).clip(0, 65535) / 257).round().astype(np.uint8))
    elif image.mode == "F":
        image = Image.fromarray((unit_range(np.asarray(image)) * 255).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, WHITE), image.convert("RGBA"))
    return image.convert("RGB")


def unit_range(values: np.ndarray) -> np.ndarray:
    """Min–max to [0, 1]; all zeros where the values are constant."""
    values = np.nan_to_num(values.astype(np.float64))
    spread = np.ptp(values)
    return ((values - values.min()) / (spread or 1)).astype(np.float32)


def square(image: Image.Image, size: int) -> Image.Image:
    return image.resize((size, size), Image.Resampling.BICUBIC)


def to_png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=1, icc_profile=None)
    return buffer.getvalue()


def resize_map(values: np.ndarray, height: int, width: int | None = None) -> np.ndarray:
    """Bilinear, because bicubic overshoots at the edges of near things."""
    image = Image.fromarray(values.astype(np.float32))
    return np.asarray(image.resize((width or height, height), Image.Resampling.BILINEAR))
