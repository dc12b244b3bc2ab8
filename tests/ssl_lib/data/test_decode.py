"""Files as cameras and editors write them are read as a viewer shows them."""

import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from ssl_lib.data.decode import Unreadable, decode, open_image
from tests.support.samples import encoded, photo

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


@pytest.mark.parametrize("orientation", range(10))
def test_every_orientation_is_turned_as_pillow_turns_it(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    content = encoded(PHOTO, exif=exif)
    assert np.array_equal(decode(content), ImageOps.exif_transpose(open_image(content)))


def test_a_mistyped_exif_tag_does_not_matter():
    turned = struct.pack("<HHIHH", ExifTags.Base.Orientation, 3, 1, 6, 0)
    as_text = struct.pack("<HHI4s", ExifTags.Base.XResolution, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + turned + as_text + bytes(4)
    assert decode(encoded(PHOTO, "JPEG", exif=exif)).size == PHOTO.size[::-1]
    assert decode(encoded(PHOTO, exif=b"Exif\0\0nonsense")).size == PHOTO.size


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
