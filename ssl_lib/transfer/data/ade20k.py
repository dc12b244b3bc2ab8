"""ADE20K's scene parsing benchmark: `ADEChallengeData2016/`, with its 150 classes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ssl_lib.data.files import IMAGE_SUFFIXES
from ssl_lib.transfer.data.benchmark import (
    VOID,
    Benchmark,
    Photo,
    Size,
    folders_named,
    only,
    paired,
    relabelled,
    size_of,
    visible,
)

CLASSES = 150
LABELS = {0: VOID} | {number + 1: number for number in range(CLASSES)}  # 0 is "other objects"


@dataclass(frozen=True)
class Parsed(Photo):
    map: Path

    def size(self) -> Size:
        return size_of(self.map)

    def regions(self) -> np.ndarray:
        return relabelled(self.map, LABELS)


def tops_in(root: Path) -> list[Path]:
    return [each.parents[1] for each in folders_named(root, "annotations/training")]


def read_ade20k(root: Path, task: str) -> Benchmark:
    top = only(tops_in(root), root, "annotations/training")

    def files(folder: Path) -> dict[str, Path]:
        return {x.stem: x for x in visible(folder, "*") if x.suffix.lower() in IMAGE_SUFFIXES}

    def photos(split: str) -> list[Parsed]:
        pairs = paired(files(top / "images" / split), files(top / "annotations" / split))
        return [Parsed(*pair) for pair in pairs]

    classes, title = [str(n + 1) for n in range(CLASSES)], "ADE20K training, tested on validation"
    return Benchmark("ade20k", title, classes, photos("training"), photos("validation"))
