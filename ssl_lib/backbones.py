"""Encoders: torchvision's ResNets without their classifier, for three or four channels."""

import torch
import torchvision
from torch import nn


def make_backbone(name: str, depth_channel: bool) -> tuple[nn.Module, int]:
    """The encoder and the width of its features."""
    resnet = torchvision.models.get_model(name)
    width, resnet.fc = resnet.fc.in_features, nn.Identity()
    # Drawn in either case, so that a seed gives the same other weights with depth and without.
    stem = resnet.conv1
    for_depth = nn.init.kaiming_normal_(torch.empty_like(stem.weight[:, :1]), mode="fan_out")
    if depth_channel:
        stem.weight = nn.Parameter(torch.cat([stem.weight.detach(), for_depth], dim=1))
        stem.in_channels = 4
    return resnet, width
