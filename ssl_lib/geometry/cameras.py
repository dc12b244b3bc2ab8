"""The focal lengths that the view synthesisers assume, as shares, which survive resizing."""

from typing import NamedTuple


class Focal(NamedTuple):
    x: float  # as a share of the picture's width
    y: float  # and of its height


FOCAL = 0.58
ADAMPI_FOCAL = Focal(FOCAL, FOCAL)  # also that of `layered`


def mine_focal(height: int, width: int) -> Focal:
    """Both are half the width of the network's input."""
    return Focal(0.5, 0.5 * width / height)
