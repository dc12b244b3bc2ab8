"""What every format is read into."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ssl_lib.data.decode import MAX_PIXELS, TOO_LARGE, Unreadable

MAX_VALUES = 4 * MAX_PIXELS  # of all an image's bands together


class Header(NamedTuple):
    """What is known of an image without decoding it. The default describes a JPEG photo."""

    bands: int = 3  # with any alpha; an ordinary file counts as RGB even if it is grey
    is_8_bit: bool = True
    is_rgb: bool = True  # whether the file says that its first three bands are colours
    has_alpha: bool = False  # as its last band
    is_ordinary: bool = True  # whether Pillow reads it rightly, and so `decode` does
    frames: int = 1

    @property
    def visible_bands(self) -> int:
        return self.bands - self.has_alpha


ORDINARY = Header()


@dataclass(frozen=True)
class Raster:
    """The first frame of an image, upright, with larger values brighter."""

    values: np.ndarray  # (bands, H, W), of any type
    has_alpha: bool = False
    no_data: float | None = None  # the value that marks a pixel as missing

    @property
    def is_8_bit(self) -> bool:
        return self.values.dtype == np.uint8

    @property
    def size(self) -> tuple[int, int]:
        return self.values.shape[2], self.values.shape[1]

    def is_valid(self, values: np.ndarray) -> np.ndarray:
        valid = np.isfinite(values)
        if self.no_data is not None:
            with np.errstate(over="ignore"):  # a Python float is compared in the values' own type
                valid &= values != self.no_data
        return valid


def check_size(height: int, width: int, bands: int) -> None:
    if height * width > MAX_PIXELS:
        raise Unreadable(TOO_LARGE)
    if height * width * bands > MAX_VALUES:
        raise Unreadable(f"more than the limit of {MAX_VALUES:,} values in all its bands")
    if not height * width * bands:
        raise Unreadable("no pixels")


def bands_first(values: np.ndarray) -> np.ndarray:
    """(H, W) or (H, W, bands) → (bands, H, W)."""
    return np.atleast_3d(values).transpose(2, 0, 1)


@contextmanager
def reading(kind: str) -> Iterator[None]:
    """The codecs raise errors of every class for a damaged file."""
    try:
        yield
    except (Unreadable, MemoryError):
        raise
    except Exception as error:
        raise Unreadable(f"a {kind} that cannot be read: {' '.join(str(error).split())}") from None
