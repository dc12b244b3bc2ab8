"""Semantic segmentation's figures, over all the test pixels at once."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from ssl_lib.transfer.data.benchmark import VOID, Benchmark


def region_figures(benchmark: Benchmark, found: Iterable[np.ndarray]) -> dict[str, float]:
    """mIoU is over the classes that are there or are predicted; mACC, over those that are there."""
    classes = len(benchmark.classes)
    counts = np.zeros(classes**2)
    for photo, regions in zip(benchmark.test, found, strict=True):
        truth = photo.regions().astype(int)
        counts += np.bincount((truth * classes + regions)[truth != VOID], minlength=classes**2)
    confusion = torch.from_numpy(counts).view(classes, classes)  # (true, predicted)
    pixels = confusion.sum(dim=1)
    figures = {
        "miou": iou(confusion).nanmean(),
        "fwiou": (iou(confusion) * pixels).nansum() / pixels.sum(),
        "macc": (confusion.diag() / pixels).nanmean(),
        "pacc": confusion.trace() / pixels.sum(),
    }
    if benchmark.groups:
        members = one_hot(torch.from_numpy(np.unique(benchmark.groups, return_inverse=True)[1]))
        figures["miou_categories"] = iou(
            members.T.double() @ confusion @ members.double()
        ).nanmean()
    return {name: float(value) for name, value in figures.items()}


def iou(confusion: Tensor) -> Tensor:
    return confusion.diag() / (confusion.sum(dim=0) + confusion.sum(dim=1) - confusion.diag())
