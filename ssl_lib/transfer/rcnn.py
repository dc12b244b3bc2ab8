"""Faster R-CNN (Ren et al., 2015) and Mask R-CNN (He et al., 2017), in their C4 form.

Three stages of the ResNet see the image, and the fourth sees each region. As in MoCo's transfer,
BN goes on learning and one more follows that stage, since pretrained features have no set scale.
"""

import math
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torchvision.models.detection import roi_heads
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor
from torchvision.models.detection.generalized_rcnn import GeneralizedRCNN
from torchvision.models.detection.rpn import RegionProposalNetwork, RPNHead
from torchvision.models.detection.transform import GeneralizedRCNNTransform
from torchvision.ops import RoIAlign
from torchvision.transforms.v2.functional import pil_to_tensor

from ssl_lib.data.inputs.rgb import RGB
from ssl_lib.transfer.data.benchmark import Photo, Thing, run_lengths
from ssl_lib.transfer.network import InPrecision, Network
from ssl_lib.transfer.recipes import RcnnRecipe

STRIDE, ASPECTS, MASK_SIDE, SIZES = 16, (0.5, 1, 2), 14, 6
Targets = dict[str, Tensor]


class Rcnn(Network):
    def __init__(
        self, resnet: Any, width: int, classes: int, recipe: RcnnRecipe, precision: str, masks: bool
    ) -> None:
        super().__init__()
        self.has_masks = masks
        stem = resnet.conv1, resnet.bn1, resnet.relu, resnet.maxpool
        body = InPrecision(precision, *stem, resnet.layer1, resnet.layer2, resnet.layer3)
        last_stage = InPrecision(precision, resnet.layer4, nn.BatchNorm2d(width))
        sizes = np.linspace(*recipe.scales, SIZES) * recipe.size  # testing takes the last
        resizing = GeneralizedRCNNTransform(
            tuple(round(size) for size in sizes.tolist()),
            round(recipe.size * recipe.longest),
            RGB.mean,
            RGB.std,
        )
        heads = Heads(last_stage, width, classes + 1, recipe, masks)
        self.model = GeneralizedRCNN(body, proposer(width // 2, recipe), heads, resizing)

    def example(self, photo: Photo, rng: np.random.Generator) -> tuple[Tensor, Targets]:
        """Crowds are not learned from, and VOC's difficult objects are."""
        image = photo.image()
        things = [each for each in photo.things() if not each.crowd]
        boxes = torch.tensor([each.box for each in things], dtype=torch.float32).view(-1, 4)
        boxes = boxes.clamp(min=0).minimum(torch.tensor(image.size * 2))
        pixels, labels = pil_to_tensor(image), [each.label + 1 for each in things]
        targets = {"boxes": boxes, "labels": torch.tensor(labels, dtype=torch.int64)}
        if self.has_masks:
            masks = np.array([each.mask(image.size) for each in things], np.uint8)
            targets["masks"] = torch.from_numpy(masks).view(-1, image.height, image.width)
        if rng.random() < 0.5:
            boxes[:, [0, 2]] = image.width - boxes[:, [2, 0]]
            pixels = pixels.flip(-1)
            targets |= {"masks": targets["masks"].flip(-1)} if self.has_masks else {}
        has_area = (boxes[:, 2:] - boxes[:, :2] > 0.1).all(dim=1)
        return pixels, {name: each[has_area] for name, each in targets.items()}

    def loss(self, examples: list[tuple[Tensor, Targets]]) -> Tensor:
        device = next(self.parameters()).device
        images = [pixels.to(device) / 255 for pixels, _ in examples]
        targets = [{k: v.to(device) for k, v in each.items()} for _, each in examples]
        return torch.stack([*self.model(images, targets).values()]).sum()

    def decay(self, progress: float) -> float:
        return 0.1 ** ((progress >= 2 / 3) + (progress >= 8 / 9))

    def predict(self, image: Image.Image) -> list[Thing]:
        (found,) = self.model([pil_to_tensor(image).to(next(self.parameters()).device) / 255])
        labels, boxes, scores = (found[name].tolist() for name in ("labels", "boxes", "scores"))
        outlines: list[Any] = [None] * len(labels)
        if self.has_masks:
            outlines = [*map(run_lengths, (found["masks"][:, 0] > 0.5).cpu().numpy())]
        rows = zip(labels, boxes, outlines, scores, strict=True)
        return [Thing(n - 1, tuple(box), outline, score=score) for n, box, outline, score in rows]


def proposer(width: int, recipe: RcnnRecipe) -> RegionProposalNetwork:
    kept = dict(zip(("training", "testing"), recipe.proposals, strict=True))
    return RegionProposalNetwork(
        AnchorGenerator((recipe.anchors,), (ASPECTS,)),
        RPNHead(width, len(recipe.anchors) * len(ASPECTS)),
        fg_iou_thresh=0.7,
        bg_iou_thresh=0.3,
        batch_size_per_image=256,
        positive_fraction=0.5,
        pre_nms_top_n={mode: 6 * count for mode, count in kept.items()},
        post_nms_top_n=kept,
        nms_thresh=0.7,
    )


class Heads(roi_heads.RoIHeads):
    """Unlike torchvision's, its boxes and masks are read from the same features of a region."""

    def __init__(
        self, last_stage: nn.Module, width: int, classes: int, recipe: RcnnRecipe, masks: bool
    ) -> None:
        super().__init__(
            RoIAlign(recipe.pooled, 1 / STRIDE, sampling_ratio=0, aligned=True),
            last_stage,
            FastRCNNPredictor(width, classes),
            fg_iou_thresh=0.5,
            bg_iou_thresh=0.5,
            batch_size_per_image=recipe.regions,
            positive_fraction=0.25,
            bbox_reg_weights=None,
            score_thresh=recipe.least_score,
            nms_thresh=0.5,
            detections_per_img=recipe.detections,
        )
        nn.init.normal_(self.box_predictor.cls_score.weight, std=0.01)
        nn.init.normal_(self.box_predictor.bbox_pred.weight, std=0.001)
        if masks:
            factor = math.ceil(MASK_SIDE / (recipe.pooled // 2))
            enlarge = nn.ConvTranspose2d(width, 256, factor, stride=factor)
            self.mask_predictor = nn.Sequential(enlarge, nn.ReLU(), nn.Conv2d(256, classes, 1))

    def forward(
        self, features: Targets, proposals: list[Tensor], shapes: list[Any], targets: Any = None
    ) -> tuple[list[Targets], Targets]:
        def features_of(boxes: list[Tensor]) -> Tensor:
            return self.box_head(self.box_roi_pool(features["0"], boxes))

        if self.training:
            proposals, matched, labels, deltas = self.select_training_samples(proposals, targets)
            regions = features_of(proposals)
            outputs = self.box_predictor(regions.mean(dim=(2, 3)))
            losses = dict(
                zip(
                    ("class", "box"), roi_heads.fastrcnn_loss(*outputs, labels, deltas), strict=True
                )
            )
            if self.mask_predictor:
                losses["mask"] = roi_heads.maskrcnn_loss(
                    self.mask_predictor(regions[torch.cat(labels) > 0]),
                    [boxes[label > 0] for boxes, label in zip(proposals, labels, strict=True)],
                    [each["masks"] for each in targets],
                    [each["labels"] for each in targets],
                    [which[label > 0] for which, label in zip(matched, labels, strict=True)],
                )
            return [], losses

        outputs = self.box_predictor(features_of(proposals).mean(dim=(2, 3)))
        boxes, scores, labels = self.postprocess_detections(*outputs, proposals, shapes)
        found = {"boxes": boxes, "scores": scores, "labels": labels}
        if self.mask_predictor:
            logits = self.mask_predictor(features_of(boxes))
            found["masks"] = roi_heads.maskrcnn_inference(logits, labels)
        return [{name: each[n] for name, each in found.items()} for n in range(len(boxes))], {}
