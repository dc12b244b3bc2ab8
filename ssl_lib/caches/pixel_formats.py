"""The pixel format of a catalog's images, and what cannot be done with it."""

from contextlib import suppress

from ssl_lib.config.pixel_format import PHOTOS, PixelFormat
from ssl_lib.config.settings import Config
from ssl_lib.data.inspection import InspectedImages
from ssl_lib.data.items import Item
from ssl_lib.data.splits import make_splits
from ssl_lib.data.survey import choose_bands, notes_on_frames
from ssl_lib.errors import InputError, some

THREE_BANDS = 'Choose three bands, as in --set "data.bands=[3, 2, 1]".'


def find_pixel_format(images: InspectedImages, config: Config) -> tuple[PixelFormat, list[str]]:
    data, headers = config.data, images.headers
    if data.is_first_release:
        names = [name for name, header in headers.items() if not header.is_ordinary]
        note = (
            f"This sweep began with version 0.1.0, so it goes on reading {some(names, 3)} at 8 "
            "bits, which may have lost contrast. A sweep in a new folder reads them in full."
        )
        return PHOTOS, [note] * bool(names)
    if images.are_photos and not (data.bands or data.range):
        return PHOTOS, []
    pixels, notes = images.measured(choose_bands(headers, data), to_measure(images, config), data)
    return pixels, [*notes, *notes_on_frames(headers)]


def to_measure(images: InspectedImages, config: Config) -> list[Item]:
    """The training images, unless only held-out ones have more than 8 bits."""
    headers = images.headers
    items = [item for item in images.items if item.name in headers]
    with suppress(InputError):  # the catalog's own split reports that, after any unreadable images
        train = make_splits(items, config.eval.protocol, config.data).train
        depths = [all(headers[item.name].is_8_bit for item in each) for each in (train, items)]
        return train if depths[0] == depths[1] else items
    return items


def check_pixels(config: Config) -> None:
    pixels = config.data.pixels
    if config.views.mode != "none" and not pixels.is_8_bit_rgb:
        raise InputError(f"views.mode: 3D views are 8-bit RGB, and these images are {pixels.kind}.")
    if config.eval.corruption_names:
        check_can_be_corrupted(pixels, "eval.corruptions")


def check_can_be_corrupted(pixels: PixelFormat, setting: str) -> None:
    if not pixels.is_rgb:
        raise InputError(
            f"{setting}: corruptions are defined on RGB, and these images are {pixels.kind}. "
            f"{THREE_BANDS}"
        )
