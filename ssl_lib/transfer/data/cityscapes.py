"""Cityscapes: `leftImg8bit/` and `gtFine/`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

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

LABELS = range(34)
CATEGORIES = {  # the labels that are scored
    "flat": {7: "road", 8: "sidewalk"},
    "construction": {11: "building", 12: "wall", 13: "fence"},
    "object": {17: "pole", 19: "traffic light", 20: "traffic sign"},
    "nature": {21: "vegetation", 22: "terrain"},
    "sky": {23: "sky"},
    "human": {24: "person", 25: "rider"},
    "vehicle": {26: "car", 27: "truck", 28: "bus", 31: "train", 32: "motorcycle", 33: "bicycle"},
}
SCORED = {label: name for names in CATEGORIES.values() for label, name in names.items()}
COUNTED = CATEGORIES["human"] | CATEGORIES["vehicle"]  # those with instances
UNSCORED = [label for label in LABELS if label not in SCORED]
FIRST_INSTANCE = 1000  # an object's number is its label's × this + its own; a group has its label's


@dataclass(frozen=True)
class Frame(Photo):
    map: Path

    def size(self) -> Size:
        return size_of(self.map)

    def regions(self) -> np.ndarray:
        classes = {label: index for index, label in enumerate(SCORED)}
        return relabelled(self.map, classes | dict.fromkeys(UNSCORED, VOID))

    def instances(self) -> tuple[np.ndarray, dict[int, int]]:
        """Each pixel's number, and the class of each number that is an object or a group."""
        numbers, classes = read_map(self.map), {}
        for number in np.flatnonzero(np.bincount(numbers.ravel())).tolist():
            if (label := number // FIRST_INSTANCE or number) not in LABELS:
                raise InputError(f"{self.map} has {number}, which Cityscapes does not define.")
            if label in COUNTED:
                classes[number] = [*COUNTED].index(label)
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
        [*classes.values()],
        frames("train"),
        frames("val"),
        [each for each in CATEGORIES for _ in CATEGORIES[each]] if task == "semantic" else (),
    )
