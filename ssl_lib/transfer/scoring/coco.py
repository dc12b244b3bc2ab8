"""COCO's and LVIS's average precision, through faster-coco-eval."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from ssl_lib.transfer.data.benchmark import Benchmark, Thing
from ssl_lib.transfer.data.coco import Listed

THRESHOLDS = np.linspace(0.5, 0.95, 10)
MOST_FOR_LVIS = 300  # detections of an image; COCO takes 100 of each class


def summary(precision: np.ndarray) -> dict[str, float]:
    """From (thresholds, classes), with NaN for a class that has no object."""
    parts = {"ap": precision, "ap50": precision[0], "ap75": precision[5]}
    return {name: float(np.nanmean(part)) for name, part in parts.items() if (part >= 0).any()}


def coco_figures(
    benchmark: Benchmark, found: Sequence[Sequence[Thing]], of_masks: bool
) -> dict[str, float]:
    """A crowd, and for LVIS a class that was not checked for, neither rewards nor penalises."""
    is_lvis = benchmark.kind == "lvis"
    if is_lvis:
        found = [sorted(each, key=lambda x: -x.score)[:MOST_FOR_LVIS] for each in found]
    truth = [photo.things() for photo in benchmark.test]
    evaluator = COCOeval_faster(
        as_coco(benchmark, truth, of_masks),
        as_coco(benchmark, found, of_masks),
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
    precision[precision < 0] = np.nan
    figures = summary(precision)
    for group in ("rare", "common", "frequent") * is_lvis:
        if part := summary(precision[:, np.equal(benchmark.groups, group)]):
            figures[f"ap_{group}"] = part["ap"]
    return figures


def as_coco(benchmark: Benchmark, things: Sequence[Sequence[Thing]], of_masks: bool) -> COCO:
    images, annotations = [], list[dict[str, Any]]()
    for id, (photo, of_photo) in enumerate(zip(benchmark.test, things, strict=True)):
        size = photo.size()
        assert size  # only VOC may leave it out
        image: dict[str, Any] = {"id": id, "width": size[0], "height": size[1]}
        if isinstance(photo, Listed):
            image["neg_category_ids"] = photo.absent
            image["not_exhaustive_category_ids"] = photo.incomplete
        images.append(image)
        for thing in of_photo:
            x0, y0, x1, y1 = thing.box
            annotations.append(
                {"id": len(annotations) + 1, "image_id": id, "category_id": thing.label}
                | {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": float((x1 - x0) * (y1 - y0))}
                | {"iscrowd": int(thing.crowd), "score": thing.score}
                | ({"segmentation": thing.runs(size)} if of_masks else {})
            )
    groups = benchmark.groups or ["frequent"] * len(benchmark.classes)
    categories = [{"id": id, "frequency": group[0]} for id, group in enumerate(groups)]
    return COCO({"images": images, "annotations": annotations, "categories": categories})
