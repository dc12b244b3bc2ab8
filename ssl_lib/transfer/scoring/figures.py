"""Which rules score which benchmark."""

from collections.abc import Iterable
from typing import Any

from ssl_lib.transfer.data.benchmark import Benchmark
from ssl_lib.transfer.scoring.cityscapes import cityscapes_figures
from ssl_lib.transfer.scoring.coco import coco_figures, scored
from ssl_lib.transfer.scoring.regions import region_figures
from ssl_lib.transfer.scoring.voc import voc_figures


def figures_of(benchmark: Benchmark, task: str, predictions: Iterable[Any]) -> dict[str, float]:
    """`predictions` has, for each test photo, its things or else its regions."""
    if task == "semantic":
        return region_figures(benchmark, predictions)
    found = [scored(benchmark, *each) for each in zip(benchmark.test, predictions, strict=True)]
    if benchmark.kind == "voc":
        return voc_figures(benchmark, found)
    of_boxes = coco_figures(benchmark, found, of_masks=False)
    if task == "detect":
        return of_boxes
    if benchmark.kind == "cityscapes":
        of_masks = cityscapes_figures(benchmark, found)
    else:
        of_masks = coco_figures(benchmark, found, of_masks=True)
    return of_masks | {f"box_{k}": v for k, v in of_boxes.items() if k in ("ap", "ap50", "ap75")}
