"""PASCAL VOC: `VOCdevkit/VOC2007` and `VOC2012`, or any one folder that is laid out alike."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from ssl_lib.errors import InputError, some
from ssl_lib.transfer.data.benchmark import (
    VOID,
    Benchmark,
    Box,
    Photo,
    Size,
    Thing,
    folders_named,
    reading,
    relabelled,
    size_of,
    visible,
)

CLASSES = [
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair"),
    *("cow", "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa"),
    *("train", "tvmonitor"),
]
Entry = tuple[Path, str]  # a year's folder, and an image's name
Objects = list[tuple[str, Box, bool]]  # each one's class, and whether it is difficult


@dataclass(frozen=True)
class Boxed(Photo):
    stated: Size | None
    boxes: list[Thing]

    def size(self) -> Size | None:
        return self.stated

    def things(self) -> list[Thing]:
        return self.boxes


@dataclass(frozen=True)
class Segmented(Photo):
    map: Path

    def size(self) -> Size:
        return size_of(self.map)

    def regions(self) -> np.ndarray:
        return relabelled(self.map, {label: label for label in (*range(len(CLASSES)), VOID)})


def years_in(root: Path) -> list[Path]:
    return [each.parent for each in folders_named(root, "ImageSets")]


def read_voc(root: Path, task: str) -> Benchmark:
    years = years_in(root)
    if len({year.name for year in years}) < len(years):
        raise InputError(f"{root} has a year's folder twice. Unpack VOC's archives in one place.")
    lists = "Segmentation" if task == "semantic" else "Main"
    # VOC2012's test annotations are not public.
    tested = [
        y for y in years if y.name != "VOC2012" and (y / f"ImageSets/{lists}/test.txt").exists()
    ]
    if tested and (task == "detect" or len(years) == 1):
        splits = [(year, "trainval") for year in years], [(tested[0], "test")]
    else:
        splits = [(years[-1], "train")], [(years[-1], "val")]
    title = ", tested on ".join(" + ".join(f"{y.name} {name}" for y, name in x) for x in splits)
    train, test = ([e for y, name in split for e in listed(y, lists, name)] for split in splits)
    images = {(y, path.stem): path for y in years for path in visible(y / "JPEGImages", "*.*")}

    def image(entry: Entry) -> Path:
        return images.get(entry) or entry[0] / "JPEGImages" / f"{entry[1]}.jpg"

    if task == "semantic":

        def segmented(entry: Entry) -> Photo:
            return Segmented(image(entry), entry[0] / "SegmentationClass" / f"{entry[1]}.png")

        return Benchmark("voc", title, CLASSES, [*map(segmented, train)], [*map(segmented, test)])

    parsed = {(y, name): parse(y / "Annotations" / f"{name}.xml") for y, name in (*train, *test)}
    learned, scored = (
        {x[0] for entry in split for x in parsed[entry][1]} for split in (train, test)
    )
    if unknown := sorted(scored - learned):
        raise InputError(f"These classes are only in the test annotations: {some(unknown)}.")
    classes = sorted(learned)

    def boxed(entry: Entry) -> Photo:
        size, objects = parsed[entry]
        things = [Thing(classes.index(name), box, difficult=hard) for name, box, hard in objects]
        return Boxed(image(entry), size, things)

    photos = [*map(boxed, train)], [*map(boxed, test)]
    return Benchmark(
        "voc", title, classes, *photos, eleven_points=splits[1][0][0].name == "VOC2007"
    )


def listed(year: Path, lists: str, split: str) -> list[Entry]:
    with reading(path := year / "ImageSets" / lists / f"{split}.txt", "a list of images in UTF-8"):
        names = map(str.strip, path.read_text("utf-8-sig").splitlines())
    return [(year, name) for name in dict.fromkeys(names) if name]


def parse(path: Path) -> tuple[Size | None, Objects]:
    """VOC counts pixels from 1, and a box includes its last ones."""

    def text(element: ElementTree.Element, name: str) -> str:
        if not (found := element.findtext(name, "").strip()):
            raise KeyError(name)
        return found

    def read_object(each: ElementTree.Element) -> tuple[str, Box, bool]:
        x0, y0, x1, y1 = (
            float(text(each, f"bndbox/{x}")) for x in ("xmin", "ymin", "xmax", "ymax")
        )
        is_difficult = each.findtext("difficult", "").strip().lower() in ("1", "true")
        return text(each, "name"), (x0 - 1, y0 - 1, x1, y1), is_difficult

    with reading(path, "a VOC annotation"):
        root = ElementTree.fromstring(path.read_bytes())
        width, height = (int(float(root.findtext(f"size/{x}") or 0)) for x in ("width", "height"))
        return (width, height) if width else None, [*map(read_object, root.findall("object"))]
