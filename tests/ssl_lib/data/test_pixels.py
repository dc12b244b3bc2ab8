"""Scientific images reach training as their plain twins do, with all of their precision."""

import io
import subprocess
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
import torch
from PIL import Image
from pydicom import uid

from ssl_lib import InputError
from ssl_lib.caches.catalog import Catalog
from ssl_lib.caches.device_arrays import DeviceDataset
from ssl_lib.caches.stages.base import read_image
from ssl_lib.config.pixel_format import PHOTOS
from ssl_lib.config.resolve import with_values
from ssl_lib.data.decode import Unreadable
from ssl_lib.data.formats.reading import read_header, read_raster
from tests.support.samples import ROOT, cached, catalog_of, encoded, write
from tests.support.scientific import dicom, grey, picture, png, tiff, tile, write_set


def counts(number):
    """A 12-bit sensor's."""
    return grey(number).astype(np.uint16) * 16


def wide(number):
    return picture(number).astype(np.uint16) * 257


def with_gaps(number, gap):
    values = (grey(number) / 255).astype(np.float32)
    values[:2, -2:] = gap  # where the twin is black
    return values


def padded(number):
    values = counts(number).astype(np.int16)
    values[0, -1] = -2000  # where the twin is black
    return values


def no_data(text):
    return [(42113, "s", 0, text, True)]


def cmyk(number):
    return np.dstack([65535 - wide(number), np.zeros((24, 32), np.uint16)])


def palette(number):
    colours = np.tile(np.arange(255, -1, -1, dtype=np.uint16) * 257, (3, 1))
    return tiff(255 - grey(number), photometric="palette", colormap=colours, compression="zstd")


def ppm(values):
    return b"P6 32 24 65535\n" + values.astype(">u2").tobytes()


def lossless_jpeg(values):
    return imagecodecs.jpeg8_encode(values, lossless=True, predictor=1, bitspersample=12)


def planes(values):
    return values.transpose(2, 0, 1)


GREY = {
    "12-bit PNG": lambda n: png(counts(n)),
    "thermal band": lambda n: png(grey(n) + np.uint16(29_000)),
    "signed CT": lambda n: tiff(grey(n).astype(np.int16) * 8 - 1024),
    "32-bit": lambda n: tiff(grey(n).astype(np.int32) + 2**30),
    "float64": lambda n: tiff(grey(n) * 1e-9),
    "float16": lambda n: tiff(grey(n).astype(np.float16)),
    "no-data": lambda n: tiff(with_gaps(n, -9999), extratags=no_data("-9999")),
    "least float": lambda n: tiff(with_gaps(n, -3.4028235e38), extratags=no_data("-3.4028235e+38")),
    "NaN": lambda n: tiff(with_gaps(n, np.nan)),
    "white is zero": lambda n: tiff(65535 - counts(n), photometric="miniswhite"),
    "packed 12 bits": lambda n: tiff(counts(n), bitspersample=12),
    "big-endian LZW": lambda n: tiff(counts(n), byteorder=">", compression="lzw", predictor=True),
    "tiled BigTIFF": lambda n: tiff(counts(n), bigtiff=True, tile=(16, 16), compression="zstd"),
    "turned": lambda n: tiff(np.rot90(counts(n)), extratags=[(274, "H", 1, 6, True)]),
    "palette": palette,
    "JPEG 2000": lambda n: imagecodecs.jpeg2k_encode(counts(n), level=0, bitspersample=12),
    "PGM": lambda n: encoded(Image.fromarray(counts(n)), "PPM"),
    "DICOM": lambda n: dicom(counts(n)),
    "8-bit DICOM": lambda n: dicom(grey(n), 8),
    "inverted in some": lambda n: (
        dicom(4095 - counts(n), 12, "MONOCHROME1") if n % 3 else dicom(counts(n))
    ),
    "each with its own rescaling": lambda n: dicom(
        grey(n).astype(np.uint16) * (1 + n % 2) + 100 * n,
        RescaleSlope=2 / (1 + n % 2),
        RescaleIntercept=-200 * n / (1 + n % 2),
    ),
    "padded": lambda n: dicom(padded(n), 16, PixelPaddingValue=-2000),
    "JPEG-LS": lambda n: dicom(counts(n), syntax=(uid.JPEGLSLossless, imagecodecs.jpegls_encode)),
    "lossless JPEG": lambda n: dicom(counts(n), syntax=(uid.JPEGLosslessSV1, lossless_jpeg)),
    "one class in DICOM": lambda n: dicom(counts(n)) if n % 2 else png(grey(n)),
}
COLOUR = {
    "planar": lambda n: tiff(planes(wide(n)), photometric="rgb", planarconfig="separate"),
    "8-bit planar": lambda n: tiff(planes(picture(n)), photometric="rgb", planarconfig="separate"),
    "three bands": lambda n: tile(wide(n)),
    "three 8-bit bands": lambda n: tile(picture(n)),
    "ImageJ's channels": lambda n: tiff(planes(wide(n)), imagej=True, metadata={"axes": "CYX"}),
    "12-bit RGB PNG": lambda n: imagecodecs.png_encode(picture(n).astype(np.uint16) * 16),
    "opaque alpha": lambda n: imagecodecs.png_encode(np.dstack([wide(n), wide(n)[..., 0] | 65535])),
    "12-bit PPM": lambda n: ppm(picture(n).astype(np.uint16) * 16),
    "CMYK": lambda n: tiff(cmyk(n), photometric="separated"),
    "JPEG XL": lambda n: tiff(picture(n), compression="jpegxl", compressionargs={"lossless": True}),
    "colour DICOM": lambda n: dicom(picture(n), 8, "RGB"),
}


def loaded(catalog):
    """What training is given, in the order of the files' numbers."""
    items = sorted(catalog.items, key=lambda item: int(Path(item.name).stem))
    split = DeviceDataset(catalog.images_of(items, []).load(), torch.device("cpu"))
    return split[np.arange(len(items))][0].numpy(), items


@pytest.mark.parametrize("kind", [*GREY, *COLOUR])
def test_it_is_the_same_picture_as_its_plain_twin(kind, tmp_path, cache):
    plain, content_of = (grey, GREY[kind]) if kind in GREY else (picture, COLOUR[kind])
    odd = cached(write_set(tmp_path / "odd", content_of, ".tif"), cache)
    twin = cached(write_set(tmp_path / "twin", lambda n: png(plain(n))), cache)
    (ours, items), (theirs, twins) = loaded(odd), loaded(twin)
    assert not odd.split()[1] and not odd.notes
    assert np.abs(ours - theirs).mean() < 0.002
    for item, other in zip(items, twins, strict=True):  # as DPT or a teacher is given it
        assert np.array_equal(read_image(item), read_image(other))


@pytest.mark.parametrize("name", ["RLE", "jpeg_ls_lossless", "jp2klossless", "bigendian"])
def test_pydicoms_own_samples_agree_however_they_are_compressed(name):
    folder = Path(pydicom.__file__).parent / "data/test_files"
    ours = read_raster((folder / f"MR_small_{name}.dcm").read_bytes()).values[0]
    assert np.array_equal(ours, pydicom.dcmread(folder / "MR_small.dcm").pixel_array)


def test_every_level_reaches_training_and_brightness_still_compares(tmp_path, cache):
    ramp = np.arange(400, dtype=np.uint16).reshape(20, 20)
    root = write_set(tmp_path / "set", lambda n: png(ramp + np.uint16(300 * n)))
    catalog = cached(root, cache, {"data.range": [0, 4000]})
    expected = np.stack([ramp + 300 * n for n in range(12)])[:, None].repeat(3, axis=1)
    assert np.array_equal((loaded(catalog)[0] * 4000).round(), expected)


def test_the_scale_comes_from_the_training_images_and_ignores_a_hot_pixel(tmp_path, cache):
    def hot(number):
        values = counts(number)
        values[5, 5] = 65535 if number == 3 else values[5, 5]
        return png(values)

    write_set(tmp_path / "set/train", hot, count=40)
    write_set(tmp_path / "set/val", lambda n: png(counts(50 + n) + 1000), count=4)
    catalog = catalog_of(tmp_path / "set", cache, {"eval.protocol": "paper"})
    assert (catalog.pixels.low, catalog.pixels.high) == ((0,), (4080,))
    assert "are clipped" in catalog.notes[0]


def test_a_marker_of_no_data_that_is_not_tagged_is_noted(tmp_path, cache):
    root = write_set(tmp_path / "set", lambda n: tiff(with_gaps(n, -9999)), ".tif")
    extreme, flat = catalog_of(root, cache).notes[-2:]
    assert "reaches to -9999" in extreme and "nearly one shade" in flat


def test_a_band_that_is_tagged_as_alpha_is_noted_or_read_untouched(tmp_path, cache):
    root, size = tmp_path / "set", {"data.image_size": 32}
    write_set(root, lambda n: encoded(Image.fromarray(picture(n, 4, (32, 32))), "TIFF"), ".tif")
    assert "looks like data" in catalog_of(root, cache).notes[0]
    expected = np.stack([planes(picture(n, 4, (32, 32))) for n in range(12)])
    for bands, places in ("all", [0, 1, 2, 3]), ([4, 1, 2], [3, 0, 1]), (4, [3, 3, 3]):
        catalog = cached(root, cache, size | {"data.bands": bands})
        assert np.array_equal((loaded(catalog)[0] * 255).round(), expected[:, places])
        assert not catalog.notes


@pytest.mark.parametrize("bands", [2, 5, 13, 40])
def test_each_band_has_its_own_scale_and_statistics(bands, tmp_path, cache):
    gains = np.arange(1, bands + 1, dtype=np.uint16)
    root = write_set(tmp_path / "set", lambda n: tile(picture(n, bands, (20, 20)) * gains), ".tif")
    catalog = cached(root, cache, {"data.bands": "all"})
    expected = np.stack([planes(picture(n, bands, (20, 20))) for n in range(12)]) / 255
    assert catalog.pixels.high == tuple(255.0 * gains) and not catalog.pixels.has_colour
    assert np.abs(loaded(catalog)[0] - expected).max() < 1e-4
    train = [int(Path(item.name).stem) for item in catalog.split()[0].train]
    assert catalog.pixels.std == pytest.approx(expected[train].std(axis=(0, 2, 3)), abs=1e-3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, r"cat/0.tif and 11 more have 13 bands. Say which to read: --set data.bands=all"),
        ({"data.bands": [1, 14]}, "asks for band 14, but cat/0.tif"),
        ({"data.bands": [1, 1]}, "different numbers from 1"),
        ({"data.bands": 0}, "different numbers from 1"),
        ({"data.range": [5, 5]}, "the lower number first"),
        ({"data.bands": "all", "eval.corruptions": "fog"}, "corruptions are defined on RGB"),
        ({"data.bands": [4, 3, 2], "views.mode": "online"}, "3D views are 8-bit RGB"),
    ],
)
def test_what_cannot_be_done_with_bands_is_refused_by_name(settings, message, tmp_path, cache):
    root = write_set(tmp_path / "set", lambda n: tile(picture(n, 13) * np.uint16(9)), ".tif")
    with pytest.raises(InputError, match=message):
        catalog_of(root, cache, settings)


def test_images_that_differ_in_their_bands_are_refused(tmp_path, cache):
    root = write_set(tmp_path / "set", lambda n: tile(picture(n, 5 if n else 6)), ".tif")
    with pytest.raises(InputError, match=r"cat/0\.tif has 6 bands, cat/10\.tif and 10 more have 5"):
        catalog_of(root, cache, {"data.bands": "all"})


def test_further_frames_are_noted_and_dicom_needs_no_extension(tmp_path, cache):
    root = write_set(tmp_path / "set", lambda n: dicom(np.stack([counts(n), counts(99)])), "")
    catalog = cached(root, cache)
    assert "Only the first of their several frames" in catalog.notes[0]
    assert np.array_equal(np.asarray(read_image(loaded(catalog)[1][5]))[..., 0], grey(5))


def test_a_cache_that_holds_a_misread_image_is_rebuilt_and_photos_keep_theirs(tmp_path, cache):
    root = write_set(tmp_path / "set", lambda n: png(picture(n)), count=120)
    write(root / "cat/120.png", png(counts(120)))
    config = with_values(catalog_of(root, cache).config, {"data.is_first_release": True})
    before = Catalog(config, cache)
    before.images.build(before.items)
    assert before.pixels == PHOTOS and loaded(before)[0][120].max() < 0.1
    assert "began with version 0.1.0" in before.notes[0]

    after = catalog_of(root, cache)
    assert [item.name for item in after.images.missing(after.items)] == ["cat/120.png"]
    assert loaded(cached(root, cache))[0][120].max() > 0.9


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["12-bit PNG", "big-endian LZW", "JPEG 2000", "JPEG-LS", "DICOM"])
def test_any_damage_gives_an_image_or_a_reason(kind):
    rng, whole = np.random.default_rng(0), GREY[kind](0)
    for _ in range(100):
        damaged = bytearray(whole[: rng.choice([len(whole), rng.integers(1, len(whole))])])
        damaged[rng.integers(min(500, len(damaged)))] = rng.integers(256)
        try:
            assert read_header(bytes(damaged)).bands and read_raster(bytes(damaged)).values.size
        except Unreadable as error:
            assert str(error)


MEASURE = """
import sys
from ssl_lib.data.decode import decode
image = decode(open(sys.argv[1], "rb").read())
peak = next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line)
print(peak, *image.getpixel((9, 9)))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_149_megapixel_image_with_alpha_decodes_in_under_a_gigabyte(tmp_path):
    Image.new("RGBA", (12_200, 12_200), (0, 0, 255, 51)).save(tmp_path / "x.png", compress_level=1)
    command = [sys.executable, "-c", MEASURE, tmp_path / "x.png"]
    kilobytes, *colour = map(int, subprocess.check_output(command, cwd=ROOT).split())
    assert kilobytes * 1024 < 1e9 and colour == [204, 204, 255]


@pytest.mark.parametrize("shape", [(64, 80, 13), (24, 24, 40)])
def test_an_array_that_tifffile_saved_with_its_bands_last_keeps_them(shape):
    values = np.random.default_rng(0).integers(0, 4096, shape, dtype=np.uint16)
    assert read_header(tiff(values)).bands == shape[-1]
    assert np.array_equal(read_raster(tiff(values)).values, planes(values))


@pytest.mark.parametrize("kind", ["GIF", "TIFF"])
def test_further_frames_are_counted(kind):
    first, second = Image.fromarray(picture(0)), Image.fromarray(picture(1)).resize((9, 9))
    first.save(file := io.BytesIO(), kind, save_all=True, append_images=[second])
    assert read_header(file.getvalue()).frames == 2
