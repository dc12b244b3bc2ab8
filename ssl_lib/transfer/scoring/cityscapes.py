"""Cityscapes' average precision of masks, through its own scripts' `evaluateMatches`.

That is given what overlaps what. The scripts would read this from a PNG of each mask, with a NumPy
function that no longer exists.
"""

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from cityscapesscripts.evaluation import evalInstanceLevelSemanticLabeling as official
from cityscapesscripts.helpers.labels import labels

from ssl_lib.transfer.data.benchmark import Benchmark, Photo, Thing
from ssl_lib.transfer.data.cityscapes import COUNTED, Frame
from ssl_lib.transfer.scoring.coco import summary

UNSCORED = [label.id for label in labels if label.ignoreInEval]
NO_DISTANCE = {"medDist": -1, "distConf": 0.0}
# The scripts fail on a class whose detections are all ignored. This one adds no area to a curve.
LAST_MISS = {"pixelCount": 1, "confidence": -math.inf, "voidIntersection": 0, "matchedGt": []}


def cityscapes_figures(benchmark: Benchmark, found: Sequence[Sequence[Thing]]) -> dict[str, float]:
    classes = range(len(COUNTED))
    matches = [overlaps(*each) for each in zip(benchmark.test, found, strict=True)]
    matches.append(overlaps_of_nothing() | {"prediction": {c: [LAST_MISS] for c in classes}})
    rules = SimpleNamespace(**vars(official.args) | {"instLabels": classes})
    return summary(official.evaluateMatches(dict(enumerate(matches)), rules)[0].T)


def overlaps_of_nothing() -> dict[str, dict[int, list[Any]]]:
    return {side: {c: [] for c in range(len(COUNTED))} for side in ("groundTruth", "prediction")}


def overlaps(frame: Photo, found: Sequence[Thing]) -> dict[str, dict[int, list[Any]]]:
    assert isinstance(frame, Frame)
    (numbers, classes), matches = frame.instances(), overlaps_of_nothing()
    areas, size = np.bincount(numbers.ravel()), frame.size()
    for number, label in classes.items():
        entry = {"instID": number, "pixelCount": int(areas[number]), "matchedPred": []}
        matches["groundTruth"][label].append(entry | NO_DISTANCE)
    for thing in found:
        if not (covered := numbers[thing.mask(size)]).size:
            continue
        entry = {"pixelCount": covered.size, "confidence": thing.score}
        shared, touched = np.bincount(covered, minlength=len(areas)), []
        for truth in matches["groundTruth"][thing.label]:
            if both := int(shared[truth["instID"]]):
                touched.append(truth | {"intersection": both})
                truth["matchedPred"].append(entry | {"intersection": both})
        void = int(np.isin(covered, UNSCORED).sum())
        matches["prediction"][thing.label].append(
            entry | {"voidIntersection": void, "matchedGt": touched}
        )
    return matches
