"""DICOM, with its compression, rescaling and inversion applied.

A file's window is not: it differs from image to image, and one scale serves a whole data set.
"""

import io
from typing import Any

import numpy as np

from ssl_lib.data.decode import Unreadable
from ssl_lib.data.formats.raster import Header, Raster, bands_first, check_size, reading

PREAMBLE = 132  # bytes, which end in DICM


def matches(content: bytes) -> bool:
    return content[PREAMBLE - 4 : PREAMBLE] == b"DICM"


def header(content: bytes) -> Header:
    with reading("DICOM file"):
        return header_of(opened(content, stop_before_pixels=True))


def opened(content: bytes, stop_before_pixels: bool = False) -> Any:
    import pydicom

    file = pydicom.dcmread(io.BytesIO(content), stop_before_pixels=stop_before_pixels)
    if "Rows" not in file:
        raise Unreadable("a DICOM file that holds no image")
    return file


def header_of(file: Any) -> Header:
    is_rgb = not file.PhotometricInterpretation.startswith("MONOCHROME")
    is_8_bit = file.BitsAllocated <= 8 and not file.PixelRepresentation and not is_rescaled(file)
    is_8_bit |= file.PhotometricInterpretation == "PALETTE COLOR"
    frames = int(file.get("NumberOfFrames") or 1)
    return Header(3 if is_rgb else 1, is_8_bit, is_rgb, is_ordinary=False, frames=frames)


def is_rescaled(file: Any) -> bool:
    slope, intercept = rescaling(file)
    return (slope, intercept) != (1, 0) or "ModalityLUTSequence" in file


def rescaling(file: Any) -> tuple[float, float]:
    """An enhanced file keeps these with its frames."""
    for name in "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence":
        if file.get(name) and (own := file.get(name)[0].get("PixelValueTransformationSequence")):
            return rescaling(own[0])
    return float(file.get("RescaleSlope") or 1), float(file.get("RescaleIntercept") or 0)


def raster(content: bytes) -> Raster:
    from pydicom.pixels import apply_color_lut, pixel_array

    import ssl_lib.data.formats.dicom_codecs  # noqa: F401  (it adds itself to pydicom)

    with reading("DICOM file"):
        file = opened(content)
        described = header_of(file)
        check_size(file.Rows, file.Columns, described.bands)
        stored = pixel_array(file, index=0)  # which turns YBR into RGB
        if file.PhotometricInterpretation == "PALETTE COLOR":
            rgb = apply_color_lut(stored, file)[..., :3]
            return Raster(bands_first((rgb >> 8 * (rgb.itemsize - 1)).astype(np.uint8)))
        if described.is_rgb:
            return Raster(bands_first(stored))
        return Raster(grey_values(stored, file, described.is_8_bit)[None])


def grey_values(stored: np.ndarray, file: Any, is_8_bit: bool) -> np.ndarray:
    bits = file.get("BitsStored", file.BitsAllocated)
    is_inverted = file.PhotometricInterpretation == "MONOCHROME1"
    if is_8_bit:
        values = (stored * (255 / (2**bits - 1))).round().astype(np.uint8)
        return 255 - values if is_inverted else values

    least = -(2 ** (bits - 1)) if file.get("PixelRepresentation") else 0
    values = rescaled(stored, file)
    if is_inverted:  # within all that could be stored, so that files of both kinds agree
        values = rescaled(np.array([least, least + 2**bits - 1]), file).sum() - values
    if isinstance(padding := file.get("PixelPaddingValue"), int):
        first, last = sorted([padding, file.get("PixelPaddingRangeLimit", padding)])
        values[(stored >= first) & (stored <= last)] = np.nan
    return values


def rescaled(stored: np.ndarray, file: Any) -> np.ndarray:
    from pydicom.pixels import apply_modality_lut

    if "ModalityLUTSequence" in file:
        return apply_modality_lut(stored, file).astype(np.float32)
    slope, intercept = rescaling(file)
    return stored.astype(np.float32) * slope + intercept
