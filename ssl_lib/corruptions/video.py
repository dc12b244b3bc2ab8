"""3DCC's video corruptions: the last frame of a moving camera's video, through FFmpeg's codecs.

Each gives (S, S, 3) uint8. The codecs run on one thread, on which they are deterministic.
"""

from contextlib import suppress
from fractions import Fraction
from typing import Any

import av
import numpy as np

from ssl_lib.corruptions.original import Original

Rng = np.random.Generator

FRAME_TIME = Fraction(1, 30)
X265 = "log-level=none:pools=none:frame-threads=1:bframes=0"
CRF = (24, 26, 32, 39, 41)
RATE_DIVISORS = (2, 4, 8, 16, 32)
SOURCE = {"x264-params": "bframes=0:crf=23"}  # the video before its rate is cut: FFmpeg's default
FLIPPED_BITS = (10, 20, 35, 55, 80)  # in the frames that follow the first
SLICES = 14  # a row of blocks each; an error spoils the rest of its slice
HEADER = 16  # bytes of a frame that are spared, so that it is not dropped whole


def h265_crf(original: Original, severity: int, rng: Rng) -> np.ndarray:
    options = {"x265-params": f"{X265}:crf={CRF[severity - 1]}"}
    return last_frame(encoded(original.video, "libx265", options), "hevc")


def h265_abr(original: Original, severity: int, rng: Rng) -> np.ndarray:
    source = encoded(original.video, "libx264", SOURCE)
    kilobits = 8 * sum(map(len, source)) / 1000 / (len(source) * FRAME_TIME)  # a second
    rate = max(1, round(kilobits / RATE_DIVISORS[severity - 1]))
    options = {"x265-params": f"{X265}:bitrate={rate}"}
    return last_frame(encoded(original.video, "libx265", options), "hevc")


def bit_error(original: Original, severity: int, rng: Rng) -> np.ndarray:
    """In H.264, whose decoder conceals what it cannot read, as a player does."""
    options = {"x264-params": f"bframes=0:crf=18:scenecut=0:slices={SLICES}"}
    first, *later = encoded(original.video, "libx264", options)
    stream = np.frombuffer(b"".join(later), np.uint8).copy()
    frames = np.split(np.arange(len(stream)), np.cumsum([len(each) for each in later[:-1]]))
    exposed = rng.permutation(np.concatenate([frame[HEADER:] for frame in frames]))
    bits = 1 << rng.integers(8, size=len(exposed), dtype=np.uint8)
    hit = FLIPPED_BITS[severity - 1]
    stream[exposed[:hit]] ^= bits[:hit]
    return last_frame([first, *(stream[frame].tobytes() for frame in frames)], "h264")


def encoded(video: np.ndarray, codec: str, options: dict[str, str]) -> list[bytes]:
    """A packet for each frame."""
    encoder: Any = av.CodecContext.create(codec, "w")
    encoder.height, encoder.width = video.shape[1:3]
    encoder.pix_fmt, encoder.time_base, encoder.framerate = "yuv420p", FRAME_TIME, 1 / FRAME_TIME
    encoder.thread_count, encoder.options = 1, {"preset": "veryfast", **options}
    frames = [av.VideoFrame.from_ndarray(picture, "rgb24") for picture in video]
    for number, frame in enumerate(frames):
        frame.pts = number
    return [bytes(packet) for frame in (*frames, None) for packet in encoder.encode(frame)]


def last_frame(packets: list[bytes], codec: str) -> np.ndarray:
    decoder: Any = av.CodecContext.create(codec, "r")
    decoder.thread_count, frames = 1, []
    for packet in (*map(av.Packet, packets), None):
        with suppress(av.InvalidDataError):  # the frame before it stays on screen
            frames += decoder.decode(packet)
    return frames[-1].to_ndarray(format="rgb24")
