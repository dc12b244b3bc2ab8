"""Cityscapes: `leftImg8bit/` and `gtFine/`. The labels are those of its own scripts."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from cityscapesscripts.helpers.labels import id2label, labels

from ssl_lib.errors import InputError
from ssl_lib.transfer.data.benchmark import (
    VOID,
    Benchmark,
    Photo,
    Size,
    Thing,
    folders_named,
    only,
    paired,
    read_map,
    relabelled,
    size_of,
    visible,
)

SCORED = [label for label in labels if not label.ignoreInEval]
COUNTED = [label for label in SCORED if label.hasInstances]
FIRST_INSTANCE = 1000  # an object's number is its label's × this + its own; a group has its label's


@dataclass(frozen=True)
class Frame(Photo):
    map: Path

    def size(self) -> Size:
        return size_of(self.map)

    def regions(self) -> np.ndarray:
        return relabelled(self.map, {x.id: VOID if x.ignoreInEval else x.trainId for x in labels})

    def instances(self) -> tuple[np.ndarray, dict[int, int]]:
        """Each pixel's number, and the class of each number that is an object or a group."""
        numbers, classes = read_map(self.map), {}
        for number in np.flatnonzero(np.bincount(numbers.ravel())).tolist():
            if not (label := id2label.get(number // FIRST_INSTANCE or number)):
                raise InputError(f"{self.map} has {number}, which Cityscapes does not define.")
            if label in COUNTED:
                classes[number] = COUNTED.index(label)
        return numbers, classes

    def things(self) -> list[Thing]:
        numbers, classes = self.instances()
        return [Thing.of_mask(c, numbers == n, n < FIRST_INSTANCE) for n, c in classes.items()]


def read_cityscapes(root: Path, task: str) -> Benchmark:
    images, maps = (only(folders_named(root, x), root, x) for x in ("leftImg8bit", "gtFine"))

    def files(folder: Path, ending: str) -> dict[str, Path]:
        return {path.name.removesuffix(ending): path for path in visible(folder, f"*/*{ending}")}

    def frames(split: str) -> list[Frame]:
        ending = "_gtFine_labelIds.png" if task == "semantic" else "_gtFine_instanceIds.png"
        pairs = paired(files(images / split, "_leftImg8bit.png"), files(maps / split, ending))
        return [Frame(*pair) for pair in pairs]

    classes = SCORED if task == "semantic" else COUNTED
    return Benchmark(
        "cityscapes",
        "Cityscapes train, tested on val",
        [label.name for label in classes],
        frames("train"),
        frames("val"),
        [label.category for label in classes] if task == "semantic" else (),
    )
