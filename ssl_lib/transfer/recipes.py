"""The tasks, and how long and at what size each data set is fine-tuned on.

The augmentation study gives the steps, except VOC's. The rest are the usual values.
"""

from dataclasses import dataclass, replace

from ssl_lib.config.settings import Transfer

TASKS = {"detect": "Detection", "instance": "Instances", "semantic": "Semantic segmentation"}
MODELS = {"detect": "Faster R-CNN C4", "instance": "Mask R-CNN C4", "semantic": "FCN"}
METRIC_NAMES = {  # a task's first is its headline; with instances, plain AP is of the masks
    **{"ap": "AP", "ap50": "AP50", "ap75": "AP75"},
    **{"ap_rare": "AP rare", "ap_common": "AP common", "ap_frequent": "AP frequent"},
    **{"box_ap": "Box AP", "box_ap50": "Box AP50", "box_ap75": "Box AP75"},
    **{"miou": "mIoU", "fwiou": "fwIoU", "macc": "mACC", "pacc": "pACC"},
    "miou_categories": "mIoU of categories",
}


@dataclass(frozen=True)
class Recipe:
    steps: int
    batch_size: int
    images_at_once: int  # which share BN's statistics
    lr: float
    size: int  # of a test image's shorter side
    scales: tuple[float, float]  # of that, in training


@dataclass(frozen=True)
class RcnnRecipe(Recipe):
    longest: float = 1333 / 800  # the most that the longer side may be, over `size`
    anchors: tuple[int, ...] = (32, 64, 128, 256, 512)
    proposals: tuple[int, int] = 2000, 1000  # of an image, in training and in testing
    regions: int = 512  # of those, how many are learned from
    pooled: int = 14  # a region's side, as the last stage is given it
    detections: int = 100
    least_score: float = 0.05


@dataclass(frozen=True)
class FcnRecipe(Recipe):
    crop: float = 1  # a training crop's side, over `size`


COCO = RcnnRecipe(180_000, 16, 4, 0.02, 800, (0.8, 1))
FOR_THINGS = {
    "voc": replace(COCO, steps=24_000, scales=(0.6, 1)),
    "coco": COCO,
    "lvis": replace(COCO, steps=80_000, detections=300, least_score=1e-4),
    "cityscapes": RcnnRecipe(40_000, 8, 2, 0.01, 1024, (0.8, 1), longest=2),
    "scenes": RcnnRecipe(
        300, 4, 4, 0.02, 96, (1, 1), anchors=(20, 32), proposals=(48, 16), regions=16, pooled=6
    ),
}
ADE20K = FcnRecipe(40_000, 16, 16, 0.01, 512, (0.5, 2))
FOR_REGIONS = {
    "ade20k": ADE20K,
    "voc": ADE20K,
    "cityscapes": replace(ADE20K, batch_size=8, images_at_once=8, size=1024, crop=0.75),
    "scenes": FcnRecipe(300, 4, 4, 0.05, 96, (0.9, 1.1)),
}


def recipe_for(task: str, kind: str, settings: Transfer) -> Recipe:
    """Unless it is set, the rate follows the batch size."""
    usual: Recipe = FOR_REGIONS[kind] if task == "semantic" else FOR_THINGS[kind]
    if isinstance(usual, RcnnRecipe) and (regions := settings.regions):
        usual = replace(usual, regions=regions, proposals=(4 * regions, 2 * regions))
    batch = settings.batch_size or usual.batch_size
    return replace(
        usual,
        steps=usual.steps if settings.steps is None else settings.steps,
        batch_size=batch,
        images_at_once=min(batch, settings.images_at_once or usual.images_at_once),
        lr=settings.lr or usual.lr * batch / usual.batch_size,
        size=settings.size or usual.size,
    )
