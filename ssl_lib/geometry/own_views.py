"""Views made elsewhere, in a folder that mirrors the images' paths."""

import posixpath
import re
from collections import Counter

from ssl_lib.data.files import IMAGE_SUFFIXES, ImageFile, as_text, files_below, suffix_of
from ssl_lib.data.items import Item
from ssl_lib.errors import InputError, some
from ssl_lib.io.addresses import is_folder


def find_views(root: str, photos: list[Item]) -> dict[Item, list[ImageFile]]:
    """For `a/b.jpg`, the images in `a/b.jpg/` or else in `a/b/`, with 2 before 10."""
    if not is_folder(root):
        raise InputError(f"views.folder: {root} is not a folder.")
    by_folder: dict[str, list[ImageFile]] = {}
    for (*folder, name), file in files_below(root).files.items():
        if suffix_of(name) in IMAGE_SUFFIXES:
            by_folder.setdefault(as_text("/".join(folder)), []).append(file)

    folders = {
        photo: photo.name if photo.name in by_folder else posixpath.splitext(photo.name)[0]
        for photo in photos
    }
    uses = Counter(folder for folder in folders.values() if folder in by_folder)
    if shared := [folder for folder, count in uses.items() if count > 1]:
        raise InputError(
            f"views.folder: more than one image would get the views in {some(shared)}. "
            "Name such folders with their image's extension, as in photo.jpg/."
        )
    return {
        photo: sorted(by_folder.get(name, []), key=by_number) for photo, name in folders.items()
    }


def by_number(file: ImageFile) -> str:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), posixpath.basename(file.path))
