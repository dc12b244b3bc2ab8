"""FCN (Long et al., 2015) as torchvision has it: a ResNet dilated to a stride of 8, and a head."""

from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, interpolate, pad
from torchvision.models.segmentation.fcn import FCNHead
from torchvision.transforms.v2.functional import pil_to_tensor

from ssl_lib.data.inputs.base import standardize
from ssl_lib.data.inputs.rgb import RGB
from ssl_lib.transfer.data.benchmark import VOID, Photo
from ssl_lib.transfer.network import InPrecision, Network
from ssl_lib.transfer.recipes import FcnRecipe

LONGEST = 4  # the most that a test image's longer side may be, over the recipe's size


class Fcn(Network):
    def __init__(
        self, resnet: Any, width: int, classes: int, recipe: FcnRecipe, precision: str
    ) -> None:
        super().__init__()
        self.recipe = recipe
        dilate(resnet.layer3, 2)
        dilate(resnet.layer4, 4)
        self.model = InPrecision(precision, *[*resnet.children()][:-2], FCNHead(width, classes))

    def logits(self, pixels: Tensor, shape: tuple[int, ...]) -> Tensor:
        return interpolate(self.model(pixels), shape, mode="bilinear")

    def example(self, photo: Photo, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """A square crop at a random scale. What it has beyond the photo is grey, and void."""
        image, side = photo.image(), round(self.recipe.crop * self.recipe.size)
        scale = self.recipe.size * rng.uniform(*self.recipe.scales) / min(image.size)
        whole = np.array(image.size)
        span = np.minimum(whole, side / scale)
        corner = rng.uniform(0, whole - span)
        box = (*corner.tolist(), *np.minimum(corner + span, whole).tolist())
        width, height = (span * scale).round().clip(1, side).astype(int).tolist()
        image = image.resize((width, height), Image.Resampling.BILINEAR, box)
        regions = Image.fromarray(photo.regions()).resize(image.size, Image.Resampling.NEAREST, box)
        pixels, labels = standardised(image)[0], pil_to_tensor(regions)[0]
        if rng.random() < 0.5:
            pixels, labels = pixels.flip(-1), labels.flip(-1)
        margins = 0, side - width, 0, side - height
        return pad(pixels, margins), pad(labels, margins, value=VOID)

    def loss(self, examples: list[tuple[Tensor, Tensor]]) -> Tensor:
        device = next(self.parameters()).device
        pixels, labels = (torch.stack(each).to(device) for each in zip(*examples, strict=True))
        logits = self.logits(pixels, labels.shape[1:])
        total = cross_entropy(logits, labels.long(), ignore_index=VOID, reduction="sum")
        return total / (labels != VOID).sum().clamp(min=1)

    def decay(self, progress: float) -> float:
        return (1 - progress) ** 0.9

    def predict(self, image: Image.Image) -> np.ndarray:
        scale = self.recipe.size * min(1 / min(image.size), LONGEST / max(image.size))
        width, height = (max(1, round(side * scale)) for side in image.size)
        pixels = standardised(image.resize((width, height), Image.Resampling.BILINEAR))
        logits = self.logits(pixels.to(next(self.parameters()).device), image.size[::-1])
        return logits[0].argmax(dim=0).byte().cpu().numpy()


def standardised(image: Image.Image) -> Tensor:
    return standardize(pil_to_tensor(image)[None] / RGB.max_value, RGB.mean, RGB.std)


def dilate(stage: nn.Module, dilation: int) -> None:
    """Replaces a stage's stride with dilation, which torchvision cannot do for basic blocks."""
    for layer in stage.modules():
        if isinstance(layer, nn.Conv2d):
            spread = dilation // layer.stride[0]
            layer.stride = 1, 1
            if layer.kernel_size == (3, 3):
                layer.dilation = layer.padding = spread, spread
