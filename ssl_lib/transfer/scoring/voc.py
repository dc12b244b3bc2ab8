"""VOC's average precision, by the rules of its development kit, at each of COCO's thresholds.

A COCO evaluator cannot stand in. VOC gives a detection to the object that it overlaps most, even a
difficult one or one that is taken, and any number of detections may fall on a difficult one.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torchvision.ops import box_iou

from ssl_lib.io.heartbeat import beating
from ssl_lib.transfer.data.benchmark import Benchmark, Thing
from ssl_lib.transfer.scoring.coco import THRESHOLDS, summary

HIT, MISS, IGNORED = 1, 0, -1
ROUNDING = 1e-9


def voc_figures(benchmark: Benchmark, found: Sequence[Sequence[Thing]]) -> dict[str, float]:
    precision = np.full((len(THRESHOLDS), len(benchmark.classes)), np.nan)
    for label in beating(range(len(benchmark.classes))):
        objects, scores, outcomes = 0, list[float](), []
        for photo, detections in zip(benchmark.test, found, strict=True):
            truth = [each for each in photo.things() if each.label == label]
            ours = sorted((x for x in detections if x.label == label), key=lambda x: -x.score)
            objects += sum(not each.difficult for each in truth)
            scores += [each.score for each in ours]
            outcomes.append(matches(ours, truth))
        if objects:
            ranked = np.hstack(outcomes)[:, np.argsort(np.negative(scores), kind="stable")]
            precision[:, label] = [
                average_precision(row[row != IGNORED], objects, benchmark.eleven_points)
                for row in ranked
            ]
    return summary(precision)


def matches(detections: list[Thing], truth: list[Thing]) -> np.ndarray:
    """Matches one class in one image: (thresholds, detections), with the most confident first."""
    outcomes = np.full((len(THRESHOLDS), len(detections)), MISS)
    if detections and truth:
        boxes = (
            torch.tensor([x.box for x in each], dtype=torch.float64) for each in (detections, truth)
        )
        taken = np.zeros((len(THRESHOLDS), len(truth)), bool)
        for number, overlaps in enumerate(box_iou(*boxes).nan_to_num().numpy()):
            nearest = overlaps.argmax()
            close = overlaps[nearest] >= THRESHOLDS - ROUNDING
            if truth[nearest].difficult:
                outcomes[close, number] = IGNORED
            else:
                outcomes[close & ~taken[:, nearest], number] = HIT
                taken[close, nearest] = True
    return outcomes


def average_precision(hits: np.ndarray, objects: int, eleven_points: bool) -> float:
    precision = hits.cumsum() / np.arange(1, len(hits) + 1)
    # The best precision at each recall or any higher one.
    envelope = np.maximum.accumulate(np.append(precision, 0)[::-1])[::-1]
    if eleven_points:
        return envelope[np.searchsorted(10 * hits.cumsum(), objects * np.arange(11))].mean()
    return envelope[:-1] @ hits / objects
