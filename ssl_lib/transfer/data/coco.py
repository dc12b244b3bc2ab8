"""COCO and LVIS: a JSON file for each split, and folders of images."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ssl_lib.errors import InputError, some
from ssl_lib.transfer.data.benchmark import (
    Benchmark,
    Photo,
    Size,
    Thing,
    decode_outline,
    lie_within,
    reading,
    visible,
)

TRAINING_FILES = (
    *("instances_train*.json", "annotations/instances_train*.json"),
    *("*/annotations/instances_train*.json", "lvis_v*_train.json", "*/lvis_v*_train.json"),
    "train/_annotations.coco.json",  # as Roboflow exports it
)
MAX_BYTES = 4 * 10**9
MOST_WITHOUT_OUTLINES = 0.01
FREQUENCIES = {"r": "rare", "c": "common", "f": "frequent"}


@dataclass(frozen=True)
class Listed(Photo):
    stated: Size
    annotated: list[Thing]
    absent: list[int]  # LVIS: the classes that are known not to be there
    incomplete: list[int]  # LVIS: those of which not every object is annotated

    def size(self) -> Size:
        return self.stated

    def things(self) -> list[Thing]:
        return self.annotated


def training_files(root: Path) -> list[Path]:
    if root.is_file():
        return [root] * (root.suffix.lower() == ".json")
    files = (file for pattern in TRAINING_FILES for file in visible(root, pattern))
    return [file for file in files if file.is_file()]


def read_coco(root: Path, task: str) -> Benchmark:
    first, *others = files = training_files(root)
    if others:
        raise InputError(f"{root} has several data sets; name one: {some([*map(str, files)])}.")
    train_file, test_file = pair_of(first)
    with reading(train_file, "in COCO's format"):
        document = load(train_file)
        categories = sorted(document["categories"], key=lambda each: each["id"])
        is_lvis = any("frequency" in each for each in categories)
        groups = [FREQUENCIES[each["frequency"]] for each in categories] if is_lvis else []
        labels = {each["id"]: label for label, each in enumerate(categories)}
        names = {each["id"]: str(each["name"]) for each in categories}
        train = photos_of(train_file, document, labels, task)
    with reading(test_file, "in COCO's format"):
        document = load(test_file)
        if odd := [
            str(x["name"]) for x in document["categories"] if names.get(x["id"]) != str(x["name"])
        ]:
            raise InputError(f"{test_file} numbers {some(odd)} otherwise than {train_file} does.")
        test = photos_of(test_file, document, labels, task)
    shown = [x.parent.name if x.name.startswith("_") else x.stem for x in (train_file, test_file)]
    kind = "lvis" if is_lvis else "coco"
    title = f"{kind.upper()} {', tested on '.join(shown)}"
    return Benchmark(kind, title, [*names.values()], train, test, groups)


def pair_of(file: Path) -> tuple[Path, Path]:
    """The training and the validation annotation files, given either of them."""

    def sibling(split: str) -> Path:
        name, changes = re.subn("train|valid|val", split, file.name, count=1)
        return file.with_name(name) if changes else file.parent.parent / split / file.name

    held_out = next(filter(Path.exists, map(sibling, ("val", "valid"))), sibling("val"))
    return sibling("train"), held_out


def load(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES / 1e9:g} GB.")
    return json.loads(path.read_bytes())


def photos_of(
    file: Path, document: dict[str, Any], labels: dict[Any, int], task: str
) -> list[Photo]:
    images = {each["id"]: each for each in document["images"]}
    if len(images) < len(document["images"]):
        raise InputError(f"{file} gives two images the same id.")
    things = defaultdict(list)
    for each in document["annotations"]:
        for key, known in ("image_id", images), ("category_id", labels):
            if each[key] not in known:
                raise InputError(f"{file} has an annotation of the unknown {key} {each[key]!r}.")
        left, top, width, height = map(float, each["bbox"])
        outline = outline_of(each, images[each["image_id"]]) if task == "instance" else None
        box, crowd = (left, top, left + width, top + height), bool(int(each.get("iscrowd", 0)))
        things[each["image_id"]].append(Thing(labels[each["category_id"]], box, outline, crowd))
    lacking = sum(not thing.outline for group in things.values() for thing in group)
    if task == "instance" and lacking > MOST_WITHOUT_OUTLINES * len(document["annotations"]):
        raise InputError(
            f"{file} has no segmentation for {lacking:,} objects; only detect needs none."
        )

    folder = images_folder(file, [*map(name_of, images.values())])
    return [
        Listed(
            folder / name_of(image),
            (int(image["width"]), int(image["height"])),
            things[id],
            [labels[each] for each in image.get("neg_category_ids", ())],
            [labels[each] for each in image.get("not_exhaustive_category_ids", ())],
        )
        for id, image in images.items()
    ]


def outline_of(annotation: dict[str, Any], image: dict[str, Any]) -> Any:
    outline, size = annotation.get("segmentation"), (int(image["width"]), int(image["height"]))
    if isinstance(outline, dict):
        if outline["size"] != [*size[::-1]]:
            raise ValueError(f"a mask of {name_of(image)} is not of that image's size")
        decode_outline(outline, size)  # to see that it can be decoded
        return outline
    # Two points would be taken for a box.
    polygons = [[*map(float, each)] for each in outline or () if len(each) >= 6]
    if not all(lie_within(size, each) for each in polygons):
        raise ValueError(f"an outline lies outside {name_of(image)}")
    return polygons


def name_of(image: dict[str, Any]) -> str:
    """LVIS gives only an address, and some of its validation images are in COCO's train2017."""
    if "file_name" in image or "coco_url" not in image:
        return image["file_name"].replace("\\", "/")
    return "/".join(image["coco_url"].split("/")[-2:])


def images_folder(file: Path, names: list[str]) -> Path:
    """The folder near the annotations that holds the most of their first images."""
    above, split = file.parent.parent, file.stem.removeprefix("instances_")
    bases = above, file.parent, above / "coco", above.parent / "coco", above.parent
    folders = [
        base / images / last for last in (split, "") for base in bases for images in ("", "images")
    ]
    return max(folders, key=lambda folder: sum((folder / name).is_file() for name in names[:20]))
