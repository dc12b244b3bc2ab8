"""An official archive, unpacked: `[GROUP/]CORRUPTION/SEVERITY/CLASS/image`."""

import os
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from ssl_lib.data.files import CLUTTER, IMAGE_SUFFIXES, ImageFile, as_text, walk
from ssl_lib.data.items import Item
from ssl_lib.errors import InputError, some

IMAGENET_ID = re.compile(r"ILSVRC2012_val_\d{8}", re.IGNORECASE)


def photo_id(item: Item) -> tuple[str | None, str]:
    """Identifies a photo and its corrupted copies alike.

    That is ImageNet's own name for it, which Hugging Face's copy extends, or else their class and
    their file's stem.
    """
    stem = posixpath.splitext(posixpath.basename(item.name))[0]
    return (None, found[0].lower()) if (found := IMAGENET_ID.search(stem)) else (item.label, stem)


@dataclass(frozen=True)
class Archive:
    setting: str  # the one that names it
    root: Path

    def sets(
        self, corruptions: Sequence[str], severities: Sequence[int], classes: Sequence[str]
    ) -> dict[tuple[str, int], dict[str, Item]]:
        """Each set's images of these classes, by `CLASS/image`. All have the same ones."""
        folders = self._corruption_folders(corruptions)
        sets = {
            (name, severity): self._images(folders[name] / str(severity), classes)
            for name, severity in product(corruptions, severities)
        }
        everything = set().union(*sets.values())
        for (name, severity), images in sets.items():
            if lacking := sorted(everything - images.keys()):
                raise self._incomplete(
                    f"{name}/{severity} lacks {len(lacking):,} of the images that the other "
                    f"folders have: {some(lacking, 3)}"
                )
        return sets

    def _corruption_folders(self, names: Sequence[str]) -> dict[str, Path]:
        if not self.root.is_dir():
            remedy = " Unpack the archives into one, and give that." if self.root.exists() else ""
            raise InputError(f"{self.setting}: {self.root} is not a folder.{remedy}")
        # The downloads are named for their groups, and are often unpacked under those names.
        near = sorted(self.root.glob("*/"))
        found = {
            folder.name: folder
            for folder in (*(inner for each in near for inner in each.glob("*/")), *near)
            if not folder.parent.name.startswith(CLUTTER) or folder.parent == self.root
            if any(folder.glob("[1-5]/"))
        }
        if lacking := [name for name in names if name not in found]:
            raise self._incomplete(f"it lacks {some(lacking)}")
        return found

    def _images(self, folder: Path, classes: Sequence[str]) -> dict[str, Item]:
        name = f"{folder.parent.name}/{folder.name}"
        if not folder.is_dir():
            raise self._incomplete(f"it lacks {name}")
        by_class = {as_text(each): folder / each for each in os.listdir(folder)}
        images = {
            (inside := f"{label}/{as_text('/'.join(parts))}"): Item(
                f"{name}/{inside}", "test", label, ImageFile(os.path.join(by_class[label], *parts))
            )
            for label in by_class.keys() & classes
            for parts in walk(str(by_class[label])).files
            if os.path.splitext(parts[-1])[1].lower() in IMAGE_SUFFIXES
        }
        if lacking := sorted({*classes} - {item.label for item in images.values()}):
            raise self._incomplete(f"{name} has no images of {some(lacking)}")
        return images

    def _incomplete(self, cause: str) -> InputError:
        return InputError(
            f"{self.setting}: {self.root} is incomplete: {cause}. Unpack the rest, or ask for "
            "less with eval.corruptions and eval.severities."
        )
