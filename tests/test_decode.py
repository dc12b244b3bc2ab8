"""Files as cameras and editors write them are read as a viewer shows them."""

import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image
from samples import encoded, photo

from ssl_lib.data.decode import Unreadable, decode

PHOTO = photo("decode")
GREY = PHOTO.convert("L")
GREY16 = Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257)


def turned_jpeg():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return encoded(PHOTO.rotate(90, expand=True), "JPEG", quality=98, subsampling=0, exif=exif)


@pytest.mark.parametrize(
    ("content", "shown"),
    [
        (encoded(GREY), GREY),
        (encoded(PHOTO.quantize()), PHOTO),
        (encoded(PHOTO.convert("RGBA")), PHOTO),
        (encoded(PHOTO.convert("CMYK"), "JPEG", quality=98), PHOTO),
        (encoded(GREY16), GREY),
        (encoded(GREY16, "TIFF"), GREY),
        (encoded(GREY16, "PPM"), GREY),
        (encoded(PHOTO, "WEBP", lossless=True), PHOTO),
        (encoded(PHOTO, "TIFF"), PHOTO),
        (turned_jpeg(), PHOTO),
    ],
    ids="grey palette alpha cmyk png16 tiff16 pgm16 webp tiff exif".split(),  # noqa: SIM905
)
def test_reads_as_shown(content, shown):
    difference = np.asarray(decode(content), int) - np.asarray(shown.convert("RGB"))
    assert np.abs(difference).mean() < 6


def test_what_is_transparent_is_white():
    hidden = Image.new("RGBA", (2, 2), (200, 0, 0, 0))
    palette = encoded(Image.new("P", (2, 2), 0), transparency=0)
    for content in (encoded(hidden), encoded(hidden.convert("LA")), palette):
        assert decode(content).getpixel((0, 0)) == (255, 255, 255)


def claiming_size(side):
    png = encoded(PHOTO)
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty"),
        (b"<html>404</html>", "not in an image format"),
        (encoded(photo("cut", (200, 200)), "JPEG")[:1500], "truncated"),
        (encoded(PHOTO)[:200], "truncated"),
        (claiming_size(13_000), "150,000,000 pixels"),
        (claiming_size(100_000), "150,000,000 pixels"),
    ],
    ids=range(6),
)
def test_says_why_a_file_is_unreadable(content, reason):
    with pytest.raises(Unreadable, match=reason):
        decode(content)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP"])
def test_any_damage_gives_an_image_or_a_reason(format):
    rng, whole = np.random.default_rng(0), encoded(PHOTO, format)
    for _ in range(100):
        damaged = bytearray(whole)
        damaged[rng.integers(200)] = rng.integers(256)
        try:
            assert decode(bytes(damaged)).mode == "RGB"
        except Unreadable as error:
            assert str(error)
