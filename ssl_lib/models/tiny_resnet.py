"""A ResNet of 93,000 parameters, for trying out a sweep quickly. It is too small for real use."""

from collections import OrderedDict
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, ClassVar

from torch import nn

from ssl_lib.models.backbone import BackboneCost
from ssl_lib.models.resnet import ResNet

STEM_WIDTH, STAGE_WIDTHS = 64, (8, 16, 32, 64)


class TinyResNet(ResNet):
    width = STAGE_WIDTHS[-1]
    cost = BackboneCost(parameters=93e3, flops_per_pixel=5.8e3, activation_bytes_per_pixel=200)
    last_stage_parameters = 58e3
    timm_name = "resnet18"
    timm_arguments: ClassVar[Mapping[str, Any]] = {"layers": [1] * 4, "channels": STAGE_WIDTHS}

    @classmethod
    def unoptimized(cls) -> nn.Module:
        from torchvision.models.resnet import BasicBlock

        layers: OrderedDict[str, nn.Module] = OrderedDict(
            conv1=nn.Conv2d(3, STEM_WIDTH, 7, stride=2, padding=3, bias=False),
            bn1=nn.BatchNorm2d(STEM_WIDTH),
            relu=nn.ReLU(inplace=True),
            maxpool=nn.MaxPool2d(3, stride=2, padding=1),
        )
        for number, (before, after) in enumerate(pairwise((STEM_WIDTH, *STAGE_WIDTHS)), start=1):
            stride = 1 if number == 1 else 2
            shortcut = nn.Conv2d(before, after, 1, stride, bias=False), nn.BatchNorm2d(after)
            block = BasicBlock(before, after, stride, nn.Sequential(*shortcut))
            layers[f"layer{number}"] = nn.Sequential(block)
        layers.update(avgpool=nn.AdaptiveAvgPool2d(1), fc=nn.Flatten())
        return nn.Sequential(layers)
