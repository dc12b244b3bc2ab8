"""An official archive, unpacked: `[GROUP/]CORRUPTION/SEVERITY/CLASS/image`."""

import posixpath
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from pyarrow.fs import FileType

from ssl_lib.data.files import CLUTTER, IMAGE_SUFFIXES, as_text, files_below, suffix_of
from ssl_lib.data.items import Item
from ssl_lib.data.synsets import LABELS_OF_IMAGENET, WORDNET_ID, wordnet_ids
from ssl_lib.errors import InputError, some
from ssl_lib.io.addresses import exists, is_folder
from ssl_lib.io.storage import REQUESTS, Folder

IMAGENET_ID = re.compile(r"ILSVRC2012_val_\d{8}", re.IGNORECASE)
SEVERITY = re.compile("[1-5]")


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
    root: Folder

    def sets(
        self, corruptions: Sequence[str], severities: Sequence[int], photos: Sequence[Item]
    ) -> dict[tuple[str, int], dict[str, Item]]:
        """Each set's images of these photos' classes, by `CLASS/image`. All have the same ones."""
        found = self._corruption_folders(corruptions)
        folders = {
            (x, level): found[x] / str(level) for x, level in product(corruptions, severities)
        }
        if lacking := [
            f"{x}/{level}" for (x, level), at in folders.items() if not is_folder(at.path)
        ]:
            raise self._incomplete(f"it lacks {some(lacking)}")
        classes = {key: subfolders(folder) for key, folder in folders.items()}
        labels = self._labels(set().union(*classes.values()), photos)
        sets = {key: self._images("{}/{}".format(*key), classes[key], labels) for key in folders}
        everything = set().union(*sets.values())
        for (name, severity), images in sets.items():
            if lacking := sorted(everything - images.keys()):
                raise self._incomplete(
                    f"{name}/{severity} lacks {len(lacking):,} of the images that the other "
                    f"folders have: {some(lacking, 3)}"
                )
        return sets

    def _corruption_folders(self, names: Sequence[str]) -> dict[str, Folder]:
        if not is_folder(self.root.path):
            remedy = " Unpack the archives into one, and give that." * exists(self.root.path)
            raise InputError(f"{self.setting}: {self.root} is not a folder.{remedy}")
        # The downloads are named for their groups, and are often unpacked under those names.
        near = subfolders(self.root)
        found = {
            name: folder
            for group in (*map(subfolders, near.values()), near)
            for name, folder in group.items()
            if name in names and any(map(SEVERITY.fullmatch, subfolders(folder)))
        }
        if lacking := [name for name in names if name not in found]:
            raise self._incomplete(f"it lacks {some(lacking)}")
        return found

    def _labels(self, folders: set[str], photos: Sequence[Item]) -> dict[str, str]:
        """The label that each class's folder stands for, which is its name unless that is an ID."""
        classes = sorted({photo.label for photo in photos if photo.label})
        has_ids = any(map(WORDNET_ID.fullmatch, folders))
        ids = wordnet_ids(photos) if has_ids and not folders.issuperset(classes) else {}
        unknown = [label for label in classes if label not in folders and label not in ids]
        if unknown and folders and (has_ids or unknown == classes):
            raise InputError(
                f"{self.setting}: {len(unknown):,} of the data's {len(classes):,} labels "
                f"({some(unknown, 3)}) match no class of {self.root}, which has "
                f"{some(sorted(folders), 3)}." + f" {LABELS_OF_IMAGENET}" * has_ids
            )
        labels: dict[str, str] = {}
        for label in classes:
            folder = label if label in folders else ids.get(label, label)
            if (other := labels.setdefault(folder, label)) != label:
                raise InputError(f"{self.setting}: {some([other, label])} are both {folder}.")
        return labels

    def _images(
        self, name: str, folders: dict[str, Folder], labels: dict[str, str]
    ) -> dict[str, Item]:
        present = [each for each in labels if each in folders]
        with ThreadPoolExecutor(REQUESTS if self.root.is_remote else 1) as pool:
            trees = list(pool.map(files_below, (folders[each].path for each in present)))
        images = {
            (inside := f"{folder}/{as_text('/'.join(parts))}"): Item(
                f"{name}/{inside}", "test", labels[folder], file
            )
            for folder, tree in zip(present, trees, strict=True)
            for parts, file in tree.files.items()
            if suffix_of(parts[-1]) in IMAGE_SUFFIXES
        }
        if lacking := sorted(labels.keys() - {inside.partition("/")[0] for inside in images}):
            raise self._incomplete(f"{name} has no images of {some(lacking)}")
        return images

    def _incomplete(self, cause: str) -> InputError:
        return InputError(
            f"{self.setting}: {self.root} is incomplete: {cause}. Unpack the rest, or ask for "
            "less with eval.corruptions and eval.severities."
        )


def subfolders(folder: Folder) -> dict[str, Folder]:
    if folder.is_remote:
        names = [name for name, x in folder.entries().items() if x.type == FileType.Directory]
    else:
        names = [path.name for path in Path(folder.path).glob("*/")]
    return {as_text(name): folder / name for name in sorted(names) if not name.startswith(CLUTTER)}
