"""What every format is read into."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
from PIL import Image, UnidentifiedImageError

from ssl_lib.data.decode import Unreadable, as_rgb, open_image, upright
from ssl_lib.data.formats.reading import read_header
from ssl_lib.errors import InputError, some
from ssl_lib.transfer.extra import coco_library

VOID = 255  # a pixel that is neither learned from nor scored
OVERHANG = 0.1  # of an image's side; real boxes and outlines cross the edge a little

Size = tuple[int, int]  # width, height
Box = tuple[float, float, float, float]  # x₀, y₀, x₁, y₁, at the pixels' edges


@dataclass(frozen=True, slots=True)
class Thing:
    """An object, as annotated or as found."""

    label: int
    box: Box
    outline: Any = None  # COCO's polygons, or its run lengths
    crowd: bool = False
    difficult: bool = False
    score: float = 1.0

    @classmethod
    def of_mask(cls, label: int, mask: np.ndarray, crowd: bool = False) -> "Thing":
        left, top, width, height = coco_library().mask.toBbox(outline := run_lengths(mask)).tolist()
        return cls(label, (left, top, left + width, top + height), outline, crowd)

    def runs(self, size: Size) -> dict[str, Any]:
        return outline_runs(self.outline, size)

    def mask(self, size: Size) -> np.ndarray:
        return decode_outline(self.outline, size)


def outline_runs(outline: Any, size: Size) -> dict[str, Any]:
    if not outline:
        return run_lengths(np.zeros(size[::-1]))
    return coco_library().mask.segmToRle(outline, *size)


def decode_outline(outline: Any, size: Size) -> np.ndarray:
    return coco_library().mask.decode(outline_runs(outline, size)).astype(bool)


def run_lengths(mask: np.ndarray) -> dict[str, Any]:
    return coco_library().mask.encode(np.asfortranarray(mask, np.uint8))


@dataclass(frozen=True)
class Photo:
    path: Path

    def size(self) -> Size | None:
        """The image size that its annotations refer to, if they say."""
        raise NotImplementedError

    def things(self) -> Sequence[Thing]:
        raise NotImplementedError

    def regions(self) -> np.ndarray:
        """(H, W) uint8: each pixel's class, or `VOID`."""
        raise NotImplementedError

    def content(self) -> bytes:
        return self.path.read_bytes()

    def image(self) -> Image.Image:
        """Upright, unless only its shape before its EXIF turn fits the annotations."""
        with reading(self.path):
            stored = open_image(content := self.content())
            if not read_header(content).is_ordinary and loses_contrast(stored):
                raise Unreadable("transfer reads images at 8 bits, which would spoil this one")
        size, shown = self.size(), upright(stored)
        if size not in (None, shown.size, stored.size):
            raise InputError(
                f"{self.path} is {shown.width} × {shown.height}, but its annotations are for "
                "{} × {}.".format(*size or ())
            )
        return as_rgb(shown if size in (None, shown.size) else stored)


def loses_contrast(image: Image.Image) -> bool:
    """Whether taking the top 8 of its 16 bits would leave fewer than 32 levels."""
    values = np.asarray(image)
    most = 255 if values.dtype == np.uint8 else 2**16 - 1
    return image.mode != "F" and np.ptp(values) < most / 8


@dataclass(frozen=True)
class Benchmark:
    kind: str  # chooses the recipe and the rules
    title: str  # names the splits that are read
    classes: list[str]
    train: Sequence[Photo]
    test: Sequence[Photo]
    groups: Sequence[str] = ()  # of each class: LVIS's frequency, or Cityscapes' category
    eleven_points: bool = False  # VOC2007's way to average precision


@contextmanager
def reading(path: Path, what: str = "") -> Iterator[None]:
    """Reports anything missing or malformed as bad input, with the file's name."""
    try:
        yield
    except InputError:
        raise
    except UnidentifiedImageError:
        raise InputError(f"{path}: not in an image format that can be read.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}.") from None
    except Unreadable as error:
        raise InputError(f"{path}: {error}.") from None
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError, ParseError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not {what or 'as expected'}: {cause}.") from None


def lie_within(size: Size, points: Sequence[float]) -> bool:
    """Of x, y, x, y, …"""
    return all(
        -OVERHANG * side - 1 <= value <= (1 + OVERHANG) * side + 1
        for value, side in zip(points, cycle(size))
    )


def read_map(path: Path) -> np.ndarray:
    """A PNG's numbers; with a palette, its indices."""
    with reading(path):
        values = np.asarray(open_image(path.read_bytes()))
    if values.ndim != 2:
        raise InputError(f"{path} is in colour, but must hold one number a pixel.")
    return values


def size_of(path: Path) -> Size:
    with reading(path), Image.open(path) as image:
        return image.size


def relabelled(path: Path, labels: Mapping[int, int]) -> np.ndarray:
    values = read_map(path)
    present = np.flatnonzero(np.bincount(values.ravel())).tolist()
    if unknown := [str(value) for value in present if value not in labels]:
        raise InputError(f"{path} has labels that its data set does not define: {some(unknown)}.")
    table = np.array([labels.get(value, VOID) for value in range(present[-1] + 1)], np.uint8)
    return table[values.astype(int)]


def folders_named(root: Path, pattern: str) -> list[Path]:
    """The folder itself, or the nearest below it: archives are often unpacked into their own."""
    if root.match(pattern):
        return [root]
    levels = (visible(root, "*/" * depth + pattern) for depth in range(3))
    return next(filter(None, ([*filter(Path.is_dir, level)] for level in levels)), [])


def visible(root: Path, pattern: str) -> list[Path]:
    def is_clutter(path: Path) -> bool:
        return any(part.startswith((".", "__MACOSX")) for part in path.relative_to(root).parts)

    return sorted(path for path in root.glob(pattern) if not is_clutter(path))


def only(folders: list[Path], root: Path, name: str) -> Path:
    if len(folders) != 1:
        found = f"several: {some([*map(str, folders)])}" if folders else "none"
        raise InputError(f"{root} needs one {name} folder, and has {found}.")
    return folders[0]


def paired(images: Mapping[str, Path], maps: Mapping[str, Path]) -> list[tuple[Path, Path]]:
    for ours, theirs, lack in (images, maps, "annotation"), (maps, images, "image"):
        if lonely := [str(path) for name, path in ours.items() if name not in theirs]:
            raise InputError(f"There is no {lack} for {some(lonely, 3)}.")
    return [(path, maps[name]) for name, path in images.items()]
