"""Colour prediction: an encoder that sees the image once, and a decoder that draws each plane."""

import torch
import torchvision
from torch import Tensor, nn
from torch.nn.functional import (
    avg_pool2d,
    conv2d,
    elu,
    glu,
    interpolate,
    max_pool2d,
    pad,
)

from ssl_lib.data.inputs.base import standardize
from ssl_lib.data.inputs.rgb import IMAGENET_MEAN, IMAGENET_STD

ENCODER_WIDTHS = (64, 64, 128, 256, 512)
DECODER_WIDTHS = (12, 24, 48, 96, 192)
MASKS = 2  # channels that `masked` adds


class Encoder(nn.Module):
    def __init__(self, resnet: torchvision.models.ResNet) -> None:
        super().__init__()
        self.encoder = resnet

    def forward(self, image: Tensor) -> list[Tensor]:
        """e₀ to e₄, at 1/2 to 1/32 of the size."""
        net = self.encoder
        pixels = standardize(image.clone(), IMAGENET_MEAN, IMAGENET_STD)  # depth stays as it is
        features = [net.bn1(net.conv1(pixels)).relu()]
        features.append(net.layer1(net.maxpool(features[0])))
        for layer in net.layer2, net.layer3, net.layer4:
            features.append(layer(features[-1]))
        return features


class Neck(nn.Module):
    """The start of a decoder, which widens what each of the encoder's last features can see."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv_down1, self.conv_down2 = neck_step(width, 512, 1), neck_step(512, 256, 3)
        self.conv_up1, self.conv_up2 = neck_step(256, 256, 3), neck_step(256, width, 1)

    def neck(self, e4: Tensor) -> Tensor:
        x = self.conv_down2(pool(self.conv_down1(pool(e4))))
        return self.conv_up2(up(self.conv_up1(up(x))))


class Decoder(Neck):
    def __init__(self) -> None:
        super().__init__(ENCODER_WIDTHS[4])
        self.convs = nn.ModuleDict()
        inputs = ENCODER_WIDTHS[4] + MASKS
        for k, width in reversed(list(enumerate(DECODER_WIDTHS))):
            skip = ENCODER_WIDTHS[k - 1] + MASKS if k else 0
            self.convs[spelled("upconv", k, 0)] = Block(inputs, width)
            self.convs[spelled("upconv", k, 1)] = Block(width + skip, width)
            inputs = width
        for k in range(4):  # only training uses heads 1 to 3
            self.convs[spelled("dispconv", k)] = GatedConv(DECODER_WIDTHS[k], 4)

    def forward(self, neck: Tensor, features: list[Tensor], masks: Tensor) -> Tensor:
        """(S, 4, H, W): raw colour and density, for planes with these context and feature masks."""
        x = masked(neck, masks)
        for k in reversed(range(5)):
            x = up(self.convs[spelled("upconv", k, 0)](x))
            if k:
                x = torch.cat([x, masked(features[k - 1], masks)], dim=1)
            x = self.convs[spelled("upconv", k, 1)](x)
        return self.convs[spelled("dispconv", 0)](x)


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.gated_conv, self.bn = GatedConv(inputs, outputs), nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return elu(self.bn(self.gated_conv(x)), inplace=True)


class GatedConv(nn.Module):
    """conv2d(x) · sigmoid(mask_conv2d(x)), computed as one convolution."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv2d, self.mask_conv2d = (nn.Conv2d(inputs, outputs, 3) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        both = zip(self.conv2d.parameters(), self.mask_conv2d.parameters(), strict=True)
        weight, bias = map(torch.cat, both)
        return glu(conv2d(pad(x, (1, 1, 1, 1), "reflect"), weight, bias), dim=1)


def masked(features: Tensor, masks: Tensor) -> Tensor:
    """[f · n, n, m], where n and m are the context and feature masks at the size of f."""
    masks = avg_pool2d(masks, masks.shape[2] // features.shape[2])
    joined = torch.cat([features * masks[:, :1], masks], dim=1)
    return joined.contiguous(memory_format=torch.channels_last)


def neck_step(inputs: int, outputs: int, kernel: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.LeakyReLU(0.1))


def pool(x: Tensor) -> Tensor:
    return max_pool2d(x, 3, 2, 1)


def up(x: Tensor) -> Tensor:
    return interpolate(x, scale_factor=2)


def spelled(*key: object) -> str:
    """The checkpoints name these modules by a tuple's text, with hyphens between its letters."""
    return "-".join(str(key))
