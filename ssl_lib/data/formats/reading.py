"""Recognises a format by a file's content, whatever the file is called."""

from PIL import Image

from ssl_lib.data.formats import common, dicom, tiff
from ssl_lib.data.formats.raster import Header, Raster

Picture = bytes | Image.Image  # a file's content, or what Pillow has made of one


def read_header(picture: Picture) -> Header:
    if isinstance(picture, Image.Image):
        return common.header_of(picture)
    if dicom.matches(picture):  # first, because its preamble may be a TIFF's header
        return dicom.header(picture)
    return (tiff if tiff.matches(picture) else common).header(picture)


def read_raster(picture: Picture) -> Raster:
    if isinstance(picture, Image.Image):
        return common.raster_of(picture)
    if dicom.matches(picture):
        return dicom.raster(picture)
    is_special = tiff.matches(picture) and not tiff.header(picture).is_ordinary
    return (tiff if is_special else common).raster(picture)
