"""Encoders: torchvision's ResNets without their classifier, for three or four channels."""

import torch
import torchvision
from torch import Tensor, nn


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
    for layer in resnet.modules():
        if isinstance(layer, nn.Conv2d) and layer.stride == (2, 2):
            layer.register_forward_pre_hook(stride_only_over_several_pixels)
    return resnet, width


def stride_only_over_several_pixels(layer: nn.Conv2d, inputs: tuple[Tensor, ...]) -> None:
    """Deep in the network a small crop is one pixel, over which a stride changes nothing.

    But with it, oneDNN leaves part of the bf16 weight gradient uninitialised (torch 2.14).
    """
    layer.stride = (1, 1) if inputs[0].shape[-2:] == (1, 1) else (2, 2)
