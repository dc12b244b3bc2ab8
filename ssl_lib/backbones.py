"""Encoders: torchvision's ResNets without their classifier, for three or four channels."""

import torch
import torchvision
from torch import nn


def make_backbone(name: str, depth_channel: bool, crop_size: int) -> tuple[nn.Module, int]:
    """The encoder and the width of its features."""
    resnet = torchvision.models.get_model(name)
    width, resnet.fc = resnet.fc.in_features, nn.Identity()
    # Drawn in either case, so that a seed gives the same other weights with depth and without.
    stem = resnet.conv1
    for_depth = nn.init.kaiming_normal_(torch.empty_like(stem.weight[:, :1]), mode="fan_out")
    if depth_channel:
        stem.weight = nn.Parameter(torch.cat([stem.weight.detach(), for_depth], dim=1))
        stem.in_channels = 4
    if crop_size <= 16:
        # The last stage then sees one pixel, so its stride changes nothing. But with that stride,
        # oneDNN leaves part of the bf16 weight gradient uninitialised (torch 2.14).
        for layer in resnet.layer4.modules():
            if isinstance(layer, nn.Conv2d):
                layer.stride = (1, 1)
    return resnet, width
