"""Gives pydicom the lossless JPEG codecs that scanners often use. pydicom chooses these names."""

from typing import Any

import imagecodecs
from pydicom import uid
from pydicom.pixels import get_decoder

JPEG_LS = (uid.JPEGLSLossless, uid.JPEGLSNearLossless)
JPEG = (uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGExtended12Bit)
DECODER_DEPENDENCIES = dict.fromkeys((*JPEG_LS, *JPEG), ("imagecodecs",))


def is_available(syntax: str) -> bool:
    return syntax in DECODER_DEPENDENCIES


def decode(frame: bytes, runner: Any) -> bytearray:
    if runner.transfer_syntax in JPEG_LS:
        values = imagecodecs.jpegls_decode(frame)
    else:  # with no change of colour space, which is pydicom's to make
        space = "RGB" if runner.samples_per_pixel > 1 else None
        values = imagecodecs.jpeg8_decode(frame, colorspace=space, outcolorspace=space)
    runner.set_option("planar_configuration", 0)
    return bytearray(values.astype(f"<u{runner.bits_allocated // 8}").tobytes())


for syntax in DECODER_DEPENDENCIES:
    get_decoder(syntax).add_plugin("imagecodecs", (__name__, "decode"))
