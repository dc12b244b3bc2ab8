"""TIFF in any layout, sample type, compression or photometric interpretation."""

import io
import logging
import math
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from ssl_lib.data.decode import Unreadable
from ssl_lib.data.formats.raster import ORDINARY, Header, Raster, check_size, reading

NO_DATA, ORIENTATION = 42113, 274  # tags; the first is GDAL's
ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
GREYS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
SAMPLES = {  # how many make up a colour
    **dict.fromkeys((*GREYS, PHOTOMETRIC.PALETTE), 1),
    **dict.fromkeys((PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.CIELAB), 3),
    PHOTOMETRIC.SEPARATED: 4,
}
IN_PILLOW = (
    *(COMPRESSION.NONE, COMPRESSION.LZW, COMPRESSION.PACKBITS, COMPRESSION.JPEG),
    *(COMPRESSION.OJPEG, COMPRESSION.DEFLATE, COMPRESSION.ADOBE_DEFLATE),
    *(COMPRESSION.CCITTRLE, COMPRESSION.CCITTFAX3, COMPRESSION.CCITTFAX4),
)

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # its complaints do not name the file


def matches(content: bytes) -> bool:
    return content[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def header(content: bytes) -> Header:
    with reading("TIFF"), tifffile.TiffFile(io.BytesIO(content)) as file:
        return header_of(file)


def header_of(file: Any) -> Header:
    series, page = file.series[0], file.series[0].keyframe
    sizes = dict(zip(axes_of(series), series.shape, strict=True))
    samples = math.prod(series.shape[axis] for axis in band_axes(series))
    frames = series.size // (samples * sizes.get("Y", 1) * sizes.get("X", 1))
    frames += len(file.series) - 1
    has_alpha = bool(page.extrasamples) and page.extrasamples[-1] in ALPHAS
    is_8_bit = page.dtype.kind in "ub" and page.bitspersample <= 8
    of_colour = SAMPLES.get(page.photometric, 0)
    is_plain = is_8_bit and samples == of_colour + has_alpha
    is_plain &= page.photometric == PHOTOMETRIC.RGB or not has_alpha or page.planarconfig == 1
    if is_plain and page.compression in IN_PILLOW and not file.is_bigtiff:
        return ORDINARY._replace(bands=3 + has_alpha, has_alpha=has_alpha, frames=frames)

    is_rgb = page.photometric in SAMPLES and page.photometric not in GREYS
    bands = samples - of_colour + 3 if is_rgb else samples
    is_8_bit |= page.photometric == PHOTOMETRIC.PALETTE
    return Header(bands, is_8_bit, is_rgb, has_alpha and bands in (2, 4), False, frames)


def axes_of(series: Any) -> str:
    """tifffile saves an array of height × width × bands as a page for each of its rows."""
    if series.kind == "shaped" and series.axes == "QYX":
        height, width, bands = series.shape
        if 4 * bands <= min(height, width) or height == width != bands:
            return "YXS"
    return series.axes


def band_axes(series: Any) -> list[int]:
    """Samples and channels are bands, and so are grey pages that the file does not explain.

    Every other axis, such as time or a microscope's z, counts frames.
    """
    axes = axes_of(series)
    names = "SC" if {*"SC"} & {*axes} else "QI"
    return [axis for axis, name in enumerate(axes) if name in names]


def raster(content: bytes) -> Raster:
    with reading("TIFF"), tifffile.TiffFile(io.BytesIO(content)) as file:
        series, page, described = file.series[0], file.series[0].keyframe, header_of(file)
        plane = [axes_of(series).index(name) for name in "YX"]
        height, width = (series.shape[axis] for axis in plane)
        check_size(height, width, series.size // max(height * width, 1))
        kept = band_axes(series) + plane
        values = np.moveaxis(series.asarray(maxworkers=1), kept, range(-len(kept), 0))
        values = values[(0,) * (values.ndim - len(kept))].reshape(-1, *values.shape[-2:])
        values = upright(as_shown(values, page), page.tags.valueof(ORIENTATION, 1))
        no_data = page.tags.valueof(NO_DATA)
        return Raster(values, described.has_alpha, float(no_data) if no_data else None)


def as_shown(values: np.ndarray, page: Any) -> np.ndarray:
    kind, most = page.photometric, 2**page.bitspersample - 1
    if values.dtype.kind == "c":
        raise Unreadable("its values are complex; save their amplitude")
    if kind == PHOTOMETRIC.PALETTE:
        colours = page.colormap // (256 if page.colormap.max() > 255 else 1)
        return np.concatenate([colours.astype(np.uint8)[:, values[0].astype(int)], values[1:]])
    if page.bitspersample < 8:
        values, most = values.astype(np.uint8) * np.uint8(255 // most), 255
    most = most if values.dtype.kind == "u" else 0
    if kind == PHOTOMETRIC.MINISWHITE:
        return np.concatenate([most - values[:1], values[1:]])
    if kind == PHOTOMETRIC.SEPARATED and most:
        rgb = (most - values[:3]) * (1 - values[3] / np.float32(most))
        return np.concatenate([rgb.round().astype(values.dtype), values[4:]])
    is_jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)  # its codec gives RGB
    if kind not in (*GREYS, PHOTOMETRIC.RGB) and not (kind == PHOTOMETRIC.YCBCR and is_jpeg):
        raise Unreadable(f"a TIFF of {getattr(kind, 'name', kind)} values; save it as RGB or grey")
    return values


def upright(values: np.ndarray, orientation: int) -> np.ndarray:
    values = values.transpose(0, 2, 1) if orientation in (5, 6, 7, 8) else values
    values = values[:, ::-1] if orientation in (3, 4, 7, 8) else values
    return values[:, :, ::-1] if orientation in (2, 3, 6, 7) else values
