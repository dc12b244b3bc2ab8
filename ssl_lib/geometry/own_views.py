"""Views made elsewhere, in a folder that mirrors the images' paths."""

import os
import posixpath
import re
from collections import Counter
from pathlib import Path

from ssl_lib.data.files import IMAGE_SUFFIXES, as_text, walk
from ssl_lib.data.items import Item
from ssl_lib.errors import InputError, some


def find_views(root: Path, photos: list[Item]) -> dict[Item, list[str]]:
    """For `a/b.jpg`, the images in `a/b.jpg/` or else in `a/b/`, with 2 before 10."""
    if not os.path.isdir(root):
        raise InputError(f"views.folder: {root} is not a folder.")
    by_folder: dict[str, list[str]] = {}
    for *folder, name in walk(str(root)).files:
        if os.path.splitext(name)[1].lower() in IMAGE_SUFFIXES:
            path = os.path.join(root, *folder, name)
            by_folder.setdefault(as_text("/".join(folder)), []).append(path)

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


def by_number(path: str) -> str:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), os.path.basename(path))
