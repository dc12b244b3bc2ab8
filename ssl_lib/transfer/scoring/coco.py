"""COCO's and LVIS's average precision, through faster-coco-eval."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ssl_lib.io.heartbeat import beating
from ssl_lib.transfer.data.benchmark import Benchmark, Photo, Thing
from ssl_lib.transfer.data.coco import Listed
from ssl_lib.transfer.extra import coco_library

THRESHOLDS = np.linspace(0.5, 0.95, 10)
MOST_FOR_LVIS = 300  # detections of an image; COCO takes 100 of each class
CLASSES_AT_ONCE = 80  # the evaluator keeps a grid of images × classes, which for LVIS is 12 GB

ByPhoto = Sequence[Sequence[Thing]]


def summary(precision: np.ndarray) -> dict[str, float]:
    """From (thresholds, classes), with NaN for a class that has no object."""
    parts = {"ap": precision, "ap50": precision[0], "ap75": precision[5]}
    return {name: float(np.nanmean(part)) for name, part in parts.items() if (part >= 0).any()}


def scored(benchmark: Benchmark, photo: Photo, found: Sequence[Thing]) -> Sequence[Thing]:
    """LVIS scores an image's most confident detections, of the classes that were looked for."""
    if not (benchmark.kind == "lvis" and isinstance(photo, Listed)):
        return found
    known = {*photo.absent, *(thing.label for thing in photo.things())}
    return [x for x in sorted(found, key=lambda x: -x.score)[:MOST_FOR_LVIS] if x.label in known]


def coco_figures(benchmark: Benchmark, found: ByPhoto, of_masks: bool) -> dict[str, float]:
    truth, classes = [photo.things() for photo in benchmark.test], range(len(benchmark.classes))
    parts = (classes[start : start + CLASSES_AT_ONCE] for start in classes[::CLASSES_AT_ONCE])
    precision = np.hstack(
        [precision_of(part, benchmark, truth, found, of_masks) for part in beating(parts)]
    )
    figures = summary(precision)
    for group in ("rare", "common", "frequent") * (benchmark.kind == "lvis"):
        if part := summary(precision[:, np.equal(benchmark.groups, group)]):
            figures[f"ap_{group}"] = part["ap"]
    return figures


def precision_of(
    classes: range, benchmark: Benchmark, truth: ByPhoto, found: ByPhoto, of_masks: bool
) -> np.ndarray:
    is_lvis = benchmark.kind == "lvis"
    evaluator = coco_library().COCOeval_faster(
        as_coco(classes, benchmark, truth, of_masks),
        as_coco(classes, benchmark, found, of_masks),
        "segm" if of_masks else "bbox",
        lvis_style=is_lvis,
        print_function=lambda *_: None,
    )
    params = evaluator.params
    params.areaRng, params.areaRngLbl = params.areaRng[:1], ["all"]
    params.maxDets = [MOST_FOR_LVIS if is_lvis else 100]
    evaluator.evaluate()
    evaluator.accumulate()
    precision = evaluator.eval["precision"][..., 0, 0].mean(axis=1)  # −1 without an object
    return np.where(precision < 0, np.nan, precision)


def as_coco(classes: range, benchmark: Benchmark, things: ByPhoto, of_masks: bool) -> Any:
    images, annotations = [], list[dict[str, Any]]()
    for id, (photo, of_photo) in enumerate(zip(benchmark.test, things, strict=True)):
        size = photo.size()
        assert size  # only VOC may leave it out
        image: dict[str, Any] = {"id": id, "width": size[0], "height": size[1]}
        if isinstance(photo, Listed):
            image["neg_category_ids"] = photo.absent
            image["not_exhaustive_category_ids"] = photo.incomplete
        images.append(image)
        for thing in (each for each in of_photo if each.label in classes):
            x0, y0, x1, y1 = thing.box
            annotations.append(
                {"id": len(annotations) + 1, "image_id": id, "category_id": thing.label}
                | {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": float((x1 - x0) * (y1 - y0))}
                | {"iscrowd": int(thing.crowd), "score": thing.score}
                | ({"segmentation": thing.runs(size)} if of_masks else {})
            )
    groups = benchmark.groups or ["frequent"] * len(benchmark.classes)
    categories = [{"id": label, "frequency": groups[label][0]} for label in classes]
    document = {"images": images, "annotations": annotations, "categories": categories}
    return coco_library().COCO(document)
