"""Encoders: torchvision's ResNets without their classifier, for three or four channels."""

import torch
import torchvision
from torch import Tensor, nn
from torch.nn.functional import linear

from ssl_lib.models.kernels import winograd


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
    # The two commute, and after pooling there is a quarter as much to rectify.
    resnet.relu, resnet.maxpool = nn.Identity(), nn.Sequential(resnet.maxpool, resnet.relu)
    for layer in resnet.modules():
        if isinstance(layer, nn.Conv2d):
            layer.__class__ = Convolution
    return resnet, width


class Convolution(nn.Conv2d):
    """Deep in the network the maps are small, and there are faster ways than torch's.

    One is Winograd's. The other is for a map that has come down to one pixel, where most of a
    kernel lies on padding, and the layer is a linear one of the other taps.

    That halves a CPU's step at 32 px. It also avoids a fault of oneDNN, which leaves part of the
    bf16 weight gradient of a strided convolution over one pixel uninitialised (torch 2.14).
    """

    def forward(self, x: Tensor) -> Tensor:
        if self.kernel_size == (3, 3) and self.stride == (1, 1) and winograd.pays(x):
            return winograd.convolve(x, self.weight)
        if max(x.shape[2:]) > self.stride[0]:
            return super().forward(x)
        centre = self.kernel_size[0] // 2
        x = x[:, :, : centre + 1, : centre + 1]
        taps = self.weight[:, :, centre : centre + x.shape[2], centre : centre + x.shape[3]]
        pixels, taps = (each.permute(0, 2, 3, 1).flatten(1) for each in (x, taps))
        return linear(pixels, taps, self.bias)[:, :, None, None]
