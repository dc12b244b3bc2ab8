"""A user's own depth maps, in a folder that mirrors the images' paths."""

import io
import os
import posixpath
from collections import Counter
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ssl_lib.data.decode import (
    TURNS,
    Unreadable,
    identify,
    open_image,
    orientation_of,
    unit_range,
    upright,
)
from ssl_lib.data.files import ImageFile, as_text, files_below
from ssl_lib.data.formats.reading import read_header, read_raster
from ssl_lib.data.items import Item
from ssl_lib.errors import InputError, some
from ssl_lib.io.addresses import is_folder
from ssl_lib.io.storage import Folder

MAP_SUFFIXES = (".png", ".npy")
QUARTER_TURNS = (5, 6, 7, 8)  # the EXIF orientations that swap width and height


@dataclass(frozen=True, slots=True)
class MapFile(ImageFile):
    """A map's file, which knows its photo so that it can be turned as the photo is."""

    photo: Item

    def disparity(self, larger_is_nearer: bool) -> np.ndarray:
        """In [0, 1] and upright, at the map's own size."""
        values = read_values(self.read(), is_array=self.path.lower().endswith(".npy"))
        values = unit_range(values if larger_is_nearer else -values)
        content = self.photo.origin.read()
        return (
            turned_with(values, identify(content)) if read_header(content).is_ordinary else values
        )


def find_maps(source: str | os.PathLike[str], photos: list[Item]) -> list[MapFile]:
    """For `a/b.jpg`: `a/b.jpg.png`, or else `a/b.png`; and likewise with `.npy`."""
    if not is_folder(root := Folder.for_reading(source, "depth.source").path):
        raise InputError(f"depth.source: {root} is not a folder. Allowed: dpt, scenes or a folder.")
    by_stem: dict[str, list[ImageFile]] = {}
    for parts, file in files_below(root).files.items():
        stem, suffix = posixpath.splitext(as_text("/".join(parts)))
        if suffix.lower() in MAP_SUFFIXES:
            by_stem.setdefault(stem, []).append(file)

    maps, missing = [], []
    for photo in photos:
        stem = posixpath.splitext(photo.name)[0]
        match by_stem.get(photo.name) or by_stem.get(stem, []):
            case []:
                missing.append(photo)
            case [file]:
                maps.append(MapFile(file.path, photo, stamp=file.stamp))
            case files:
                paths = some([file.path for file in files])
                raise InputError(f"depth.source: {photo.name} has two maps: {paths}.")
    if any(map(is_readable, missing)):  # a damaged photo is skipped, and needs no map
        raise InputError(
            f"depth.source: {root} has no map (.png or .npy) for {len(missing)} of "
            f"{len(photos)} images: {some([photo.name for photo in missing])}."
        )
    if shared := [path for path, uses in Counter(each.path for each in maps).items() if uses > 1]:
        raise InputError(
            f"depth.source: more than one image would get the map {some(shared)}. "
            "Name such maps with their image's extension, as in photo.jpg.png."
        )
    return maps


def is_readable(photo: Item) -> bool:
    try:
        read_raster(photo.origin.read())
    except Unreadable:
        return False
    return True


def read_values(content: bytes, is_array: bool) -> np.ndarray:
    if is_array:
        try:
            values = np.asarray(np.load(io.BytesIO(content), allow_pickle=False), dtype=np.float64)
        except (ValueError, EOFError, TypeError) as error:
            raise Unreadable(f"not a NumPy array of numbers: {error}") from None
        if values.ndim > 2:
            values = values.squeeze()
    else:
        image = upright(open_image(content))
        if content[24:25] == bytes([16]) and len(image.getbands()) > 1:  # a PNG's bit depth
            raise Unreadable("16-bit with several channels; save it as 16-bit greyscale")
        if image.mode in ("P", "LA", "RGBA"):
            image = image.convert("RGB")
        values = np.asarray(image, dtype=np.float64)
    if values.ndim == 3 and values.shape[2] == 3:
        if np.ptp(values, axis=2).any():
            raise Unreadable("in colour, but a map needs one value a pixel")
        values = values[:, :, 0]
    if values.ndim != 2 or not values.size:
        raise Unreadable(f"of shape {values.shape}, not height × width")
    if not np.isfinite(values).all():
        raise Unreadable("holds NaN or infinite values")
    return values


def turned_with(values: np.ndarray, photo: Image.Image) -> np.ndarray:
    """Turns a map that plainly has the shape of the photo before its EXIF quarter turn."""
    orientation = orientation_of(photo)
    aspect, stored = values.shape[1] / values.shape[0], photo.width / photo.height
    fits_stored, fits_shown = np.isclose(aspect, [stored, 1 / stored], rtol=0.05)
    if orientation not in QUARTER_TURNS or fits_shown or not fits_stored:
        return values
    return np.asarray(Image.fromarray(values).transpose(TURNS[orientation]))
