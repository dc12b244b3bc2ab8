"""From a photo alone to planes: a ResNet-50, and a decoder that is told each plane's disparity."""

from collections import OrderedDict
from typing import cast

import torch
import torchvision
from torch import Tensor, nn
from torch.nn.functional import conv2d, elu, pad

from ssl_lib.geometry.adampi.colours import Encoder, Neck, spelled, up
from ssl_lib.geometry.adampi.network import LEAST_DENSITY, PIXELS_AT_ONCE
from ssl_lib.geometry.cameras import mine_focal
from ssl_lib.geometry.planes import Planes

NEAREST, FARTHEST = 1.0, 0.001  # disparities
FREQUENCIES = 10
EMBEDDING_WIDTH = 1 + 2 * FREQUENCIES
ENCODER_WIDTHS = (64, 256, 512, 1024, 2048)
DECODER_WIDTHS = (16, 32, 64, 128, 256)


class Mine(nn.Module):
    def __init__(self, planes: int) -> None:
        super().__init__()
        self.planes = planes
        self.backbone, self.decoder = Encoder(torchvision.models.resnet50()), Decoder()
        self.backbone.encoder.fc = nn.Identity()

    def forward(self, image: Tensor) -> Planes:
        """Unblended planes of one image (1, C, H, W) in [0, 1]. H and W are multiples of 128.

        It reads only the colours.
        """
        height, width = image.shape[2:]
        # The authors draw each plane from its bin. Here it is at the centre.
        centres = (torch.arange(self.planes, device=image.device) + 0.5) / self.planes
        disparity = NEAREST - (NEAREST - FARTHEST) * centres
        shared = self.decoder.of_image(self.backbone(image[:, :3]))
        chunks = disparity.split(max(1, PIXELS_AT_ONCE[image.device.type] // (height * width)))
        raw = torch.cat([self.decoder(shared, embedded(some)) for some in chunks])
        layers = torch.cat([raw[:, 3:].abs() + LEAST_DENSITY, raw[:, :3].sigmoid()], dim=1)
        return Planes(layers[None], disparity[None], mine_focal(height, width))


def embedded(disparity: Tensor) -> Tensor:
    """(S, 21): d, sin d, cos d, sin 2d, cos 2d, …, sin 512d, cos 512d."""
    angles = disparity[:, None] * 2 ** torch.arange(FREQUENCIES, device=disparity.device)
    waves = torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)
    return torch.cat([disparity[:, None], waves], dim=1)


class Decoder(Neck):
    def __init__(self) -> None:
        super().__init__(ENCODER_WIDTHS[4])
        self.convs = nn.ModuleDict()
        inputs = 0, ENCODER_WIDTHS[4]
        for k, width in reversed(list(enumerate(DECODER_WIDTHS))):
            skip = ENCODER_WIDTHS[k - 1] if k else 0
            self.convs[spelled("upconv", k, 0)] = Block(*inputs, width)
            self.convs[spelled("upconv", k, 1)] = Block(width, skip, width)
            inputs = width, 0
        head = nn.Conv2d(DECODER_WIDTHS[0], 4, 3, padding=1, padding_mode="reflect")
        self.convs[spelled("dispconv", 0)] = nn.Sequential(OrderedDict(conv=head))

    def of_image(self, features: list[Tensor]) -> dict[str, Tensor]:
        """For each block that reads the encoder, the part of its output that all planes share."""
        read = {spelled("upconv", k, 1): features[k - 1] for k in range(1, 5)}
        read[spelled("upconv", 4, 0)] = self.neck(features[4])
        return {name: cast(Block, self.convs[name]).of_image(x) for name, x in read.items()}

    def forward(self, shared: dict[str, Tensor], embedding: Tensor) -> Tensor:
        """(S, 4, H, W): raw colour and density, for the planes with these embeddings."""
        x = None
        for k in reversed(range(5)):
            first, second = spelled("upconv", k, 0), spelled("upconv", k, 1)
            x = up(self.convs[first](x, shared.get(first), embedding))
            x = self.convs[second](x, shared.get(second), embedding)
        return self.convs[spelled("dispconv", 0)](x)


class Block(nn.Module):
    """ELU(BN(conv([x, e, E]))), for a plane's own x, the encoder's e and the plane's embedding E.

    A convolution is a sum over its channels. So that of e is computed once for all the planes, and
    that of E, which is the same at every pixel, is a bias. This saves two thirds of the work.
    """

    def __init__(self, own: int, shared: int, outputs: int) -> None:
        super().__init__()
        self.widths = own, shared, EMBEDDING_WIDTH if shared else 0
        self.conv = nn.ModuleDict({"conv": nn.Conv2d(sum(self.widths), outputs, 3)})
        self.bn = nn.BatchNorm2d(outputs)

    @property
    def weights(self) -> tuple[Tensor, ...]:
        return self.get_parameter("conv.conv.weight").split(self.widths, dim=1)

    def of_image(self, features: Tensor) -> Tensor:
        return convolved(features, self.weights[1])

    def forward(self, x: Tensor | None, shared: Tensor | None, embedding: Tensor) -> Tensor:
        of_x, _, of_embedding = self.weights
        total = self.get_parameter("conv.conv.bias").view(1, -1, 1, 1)
        if shared is not None:
            total = total + (embedding @ of_embedding.sum(dim=(2, 3)).T)[:, :, None, None] + shared
        if x is not None:
            total = convolved(x, of_x).add_(total)
        return elu(self.bn(total), inplace=True)


def convolved(x: Tensor, weight: Tensor) -> Tensor:
    padded = pad(x, (1, 1, 1, 1), "reflect").contiguous(memory_format=torch.channels_last)
    return conv2d(padded, weight)
