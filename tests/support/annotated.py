"""Tiny data sets, each laid out as its own documentation describes. Images are 60 × 40."""

import json

import numpy as np
from PIL import Image

from ssl_lib.transfer.data.benchmark import VOID
from tests.support.samples import encoded, photo, write

WIDTH, HEIGHT = 60, 40


def picture(path, size=(WIDTH, HEIGHT)):
    return write(path, encoded(photo(path.name, size), "PNG" if path.suffix == ".png" else "JPEG"))


def numbers(path, values):
    return write(path, encoded(Image.fromarray(values)))


def painted(dtype, ground, *areas):
    """Each area is a value and its x₀, y₀, x₁, y₁."""
    values = np.full((HEIGHT, WIDTH), ground, dtype)
    for value, x0, y0, x1, y1 in areas:
        values[y0:y1, x0:x1] = value
    return values


def voc_xml(*objects, size=(WIDTH, HEIGHT)):
    def box(x0, y0, x1, y1):
        return (
            f"<bndbox><xmin>{x0}</xmin><ymin>{y0}</ymin><xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox>"
        )

    part = f"<part><name>hand</name>{box(1, 1, 2, 2)}</part>"  # a person's, which is no object
    body = "".join(
        f"<object><name>{name}</name>{part}<difficult>{hard}</difficult>{box(*edges)}</object>"
        for name, edges, hard in objects
    )
    shape = "<size><width>{}</width><height>{}</height><depth>3</depth></size>".format(*size)
    return f"<annotation>{shape}{body}</annotation>".encode()


def write_voc(root):
    cat, dog = ("cat", (1, 1, 20, 20), 0), ("dog", (31, 11, 50, 40), 0)
    years = {
        "VOC2007": {
            "trainval": {"000005": [cat, dog]},
            "test": {"000001": [cat, ("cat", (31, 1, 50, 20), 1)], "000002": [dog], "000003": []},
        },
        "VOC2012": {"trainval": {"2008_000002": [dog], "2008_000003": [], "2008_000007": [cat]}},
    }
    for year, splits in years.items():
        top = root / "VOCdevkit" / year
        for split, images in splits.items():
            write(top / f"ImageSets/Main/{split}.txt", "".join(f"{x}\n" for x in images).encode())
            for name, objects in images.items():
                picture(top / f"JPEGImages/{name}.jpg")
                write(top / f"Annotations/{name}.xml", voc_xml(*objects))
    for split, name in ("train", "2008_000002"), ("val", "2008_000007"):
        write(top / f"ImageSets/Segmentation/{split}.txt", name.encode())
        mask = Image.fromarray(painted(np.uint8, 0, (255, 0, 0, 22, 22), (8, 0, 0, 20, 20)))
        mask.putpalette([level for n in range(256) for level in (n * 7 % 256, n, 9)])
        write(top / f"SegmentationClass/{name}.png", encoded(mask))
    return root / "VOCdevkit"


def polygon(image, category, x0, y0, x1, y1):
    return {
        "image_id": image,
        "category_id": category,
        "bbox": [x0, y0, x1 - x0, y1 - y0],
        "area": (x1 - x0) * (y1 - y0),
        "segmentation": [[x0, y0, x1, y0, x1, y1, x0, y1]],
    }


def write_json(path, images, annotations, categories):
    size = {"width": WIDTH, "height": HEIGHT}
    document = {
        "images": [each | size for each in images],
        "annotations": [each | {"id": n + 1} for n, each in enumerate(annotations)],
        "categories": categories,
    }
    return write(path, json.dumps(document).encode())


def write_coco(root):
    """Runs go down the columns, and start with the background: the crowd is the right half."""
    half = {"counts": [30 * HEIGHT, 30 * HEIGHT], "size": [HEIGHT, WIDTH]}
    categories = [{"id": 18, "name": "dog"}, {"id": 1, "name": "person"}]
    for split, first in ("train2017", 9), ("val2017", 139):
        images = [{"id": n, "file_name": f"{n:012}.jpg"} for n in range(first, first + 3)]
        annotations = [
            polygon(first, 1, 0, 0, 20, 20) | {"iscrowd": 0},
            polygon(first, 1, 30, 0, 60, 40) | {"iscrowd": 1, "segmentation": half},
            polygon(first + 1, 18, 30, 10, 50, 40) | {"iscrowd": 0},
        ]
        write_json(
            root / f"coco/annotations/instances_{split}.json", images, annotations, categories
        )
        for image in images:
            picture(root / "coco" / split / image["file_name"])
    return root / "coco"


def write_lvis(root):
    """Beside COCO's folder. Each of its validation images knows something else about class 1."""
    categories = [{"id": n + 1, "name": f"c{n}", "frequency": f} for n, f in enumerate("rcf")]

    def image(id, split, absent=(), incomplete=()):
        picture(root / f"coco/{split}/{id:012}.jpg")
        return {
            "id": id,
            "coco_url": f"http://images.invalid/{split}/{id:012}.jpg",
            "neg_category_ids": absent,
            "not_exhaustive_category_ids": incomplete,
        }

    train = [image(1, "train2017"), image(2, "train2017")]
    boxes = [polygon(1, 1, 0, 0, 20, 20), polygon(2, 3, 30, 10, 50, 40)]
    write_json(root / "lvis/lvis_v1_train.json", train, boxes, categories)
    val = [image(3, "train2017", incomplete=[1]), image(4, "val2017", [1]), image(5, "val2017")]
    boxes = [polygon(3 + n, n + 1, 0, 0, 20, 20) for n in range(3)]
    write_json(root / "lvis/lvis_v1_val.json", val, boxes, categories)
    return root / "lvis"


STREET = [  # on a road, 7
    (26000, 0, 0, 20, 20),  # a car
    (26001, 0, 30, 9, 39),  # one of under 100 pixels
    (26, 20, 0, 40, 20),  # a group of cars
    (24000, 20, 20, 40, 40),  # a person
    (4, 40, 0, 60, 20),  # something static, which is not scored
]


def write_cityscapes(root):
    instances = painted(np.uint16, 7, *STREET)
    labels = np.where(instances < 1000, instances, instances // 1000).astype(np.uint8)
    for split, city in ("train", "aachen"), ("train", "bonn"), ("val", "lindau"):
        name = f"{split}/{city}/{city}_000000_000019"
        picture(root / f"cityscapes/leftImg8bit/{name}_leftImg8bit.png")
        numbers(root / f"cityscapes/gtFine/{name}_gtFine_instanceIds.png", instances)
        numbers(root / f"cityscapes/gtFine/{name}_gtFine_labelIds.png", labels)
        picture(root / f"cityscapes/gtFine/{name}_gtFine_color.png")
    return root / "cityscapes"


def write_ade20k(root):
    labels = painted(np.uint8, 1, (150, 0, 0, 20, 40), (0, 50, 0, 60, 40))
    top = root / "ADEChallengeData2016"
    for split, name in ("training", "train_1"), ("training", "train_2"), ("validation", "val_1"):
        picture(top / f"images/{split}/ADE_{name}.jpg")
        numbers(top / f"annotations/{split}/ADE_{name}.png", labels)
    return top


WRITERS = {
    "voc": write_voc,
    "coco": write_coco,
    "lvis": write_lvis,
    "cityscapes": write_cityscapes,
    "ade20k": write_ade20k,
}
TASKS = [
    *(("voc", "detect"), ("voc", "semantic"), ("coco", "detect"), ("coco", "instance")),
    *(("lvis", "instance"), ("cityscapes", "instance"), ("cityscapes", "semantic")),
    ("ade20k", "semantic"),
]


def perfect_predictions(benchmark, task):
    if task == "semantic":
        return [np.where(x.regions() == VOID, 3, x.regions()) for x in benchmark.test]
    return [[x for x in each.things() if not x.crowd] for each in benchmark.test]
