"""Finds images that are nearly the same picture, in a time that grows as n log n.

Thumbnails are sorted by random projections, which puts like ones together, and each is compared
with the next few. Several such orders make a miss unlikely.
"""

from collections.abc import Iterator

import numpy as np
from PIL import Image

SIDE = 16
LIKENESS = 0.99  # the correlation above which two thumbnails are of one picture
ORDERS, BITS, NEIGHBOURS = 12, 32, 8
AT_ONCE = 2**14


def thumbnail(bands: np.ndarray) -> np.ndarray:
    """(bands, H, W) → (SIDE²,) uint8, at full contrast."""
    grey = Image.fromarray(bands.mean(axis=0, dtype=np.float32))
    small = np.asarray(grey.resize((SIDE, SIDE), Image.Resampling.BILINEAR)).ravel()
    return ((small - small.min()) * (255 / (np.ptp(small) or 1))).round().astype(np.uint8)


def near_copies(thumbnails: np.ndarray, splits: np.ndarray) -> dict[int, int]:
    """For each image that has a near copy in a split of a lower number, the index of one.

    What all the images have in common, such as the frame of an X-ray, is taken away first.
    """
    parts = range(0, len(thumbnails), AT_ONCE)
    common = sum(unit(thumbnails[at : at + AT_ONCE]).sum(axis=0) for at in parts) / len(thumbnails)

    def described(indices: np.ndarray | slice) -> np.ndarray:
        chosen = thumbnails[indices]
        return unit((unit(chosen) - common) * chosen.any(axis=1, keepdims=True))

    planes = np.random.default_rng(0).standard_normal((SIDE**2, ORDERS * BITS), np.float32)
    signs = [np.packbits(described(slice(at, at + AT_ONCE)) @ planes > 0, axis=1) for at in parts]
    found: dict[int, int] = {}
    for order in np.concatenate(signs).view(f">u{BITS // 8}").argsort(axis=0, kind="stable").T:
        for at in parts:
            run = order[at : at + AT_ONCE + NEIGHBOURS]
            found.update(like_neighbours(run, described(run), splits))
    return found


def like_neighbours(
    run: np.ndarray, vectors: np.ndarray, splits: np.ndarray
) -> Iterator[tuple[int, int]]:
    for step in range(1, min(NEIGHBOURS + 1, len(run))):
        are_alike = np.einsum("ij,ij->i", vectors[:-step], vectors[step:]) > LIKENESS
        are_alike &= splits[run[:-step]] != splits[run[step:]]
        for one, other in zip(run[:-step][are_alike], run[step:][are_alike], strict=True):
            yield (int(one), int(other)) if splits[one] > splits[other] else (int(other), int(one))


def unit(rows: np.ndarray) -> np.ndarray:
    centred = rows - rows.mean(axis=1, keepdims=True, dtype=np.float32)
    return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(min=1e-6)
