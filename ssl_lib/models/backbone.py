"""What the rest of the product needs of a backbone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from ssl_lib.data.inputs.base import InputLayout
from ssl_lib.registry import BACKBONES


@dataclass(frozen=True)
class BackboneCost:
    """Rough figures, for `--dry-run` and for deciding how many trials can share a GPU."""

    parameters: float
    flops_per_pixel: float  # of a forward pass
    activation_bytes_per_pixel: float  # that the backward pass keeps, in float32


class Backbone(nn.Module):
    """A network from images (N, C, H, W) to features (N, width), with no classifier.

    A subclass takes no arguments and builds its network for RGB. `make_backbone` then widens the
    stem for any further channels.
    """

    width: ClassVar[int]
    cost: ClassVar[BackboneCost]
    stem: ClassVar[str]  # the name of the convolution that reads the pixels
    size_multiple: ClassVar[int] = 1  # the side of a view must be a multiple of this
    # The mean and standard deviation of each colour, if it needs others than the input's own.
    normalization: ClassVar[tuple[tuple[float, ...], tuple[float, ...]] | None] = None
    # The model of timm, and the ResNet of torchvision, that can load an export of it, if any.
    timm_name: ClassVar[str | None] = None
    timm_arguments: ClassVar[Mapping[str, Any]] = {}
    torchvision_name: ClassVar[str | None] = None

    def blocks(self) -> list[nn.Module]:
        """Its layers in groups, from input to output. Each parameter is in exactly one."""
        raise NotImplementedError

    def feature_map(self, images: Tensor) -> Tensor:
        """The grid of features (N, width, h, w), before pooling."""
        for block in self.blocks():
            images = block(images)
        return images

    def forward(self, images: Tensor) -> Tensor:
        return self.feature_map(images).mean(dim=(2, 3))

    @classmethod
    def for_inference(cls, channels: int) -> nn.Module:
        """The network that `load_encoder` hands to users, into which stored weights are loaded."""
        return cls.with_channels(cls(), channels)

    @classmethod
    def with_channels(cls, network: nn.Module, channels: int) -> Any:
        """Widens the network's stem in place, and returns the network."""
        stem: Any = network.get_submodule(cls.stem)
        if channels > stem.in_channels:
            shape = stem.out_channels, channels - stem.in_channels, *stem.kernel_size
            added = nn.init.kaiming_normal_(torch.empty(shape), mode="fan_out")
            stem.weight = nn.Parameter(torch.cat([stem.weight.detach(), added], dim=1))
            stem.in_channels = channels
        return network


def make_backbone(name: str, channels: int) -> Backbone:
    """A seed gives the same weights, here and in the heads, whatever channels are added."""
    kind = BACKBONES[name]
    backbone = kind()
    with torch.random.fork_rng([]):
        kind.with_channels(backbone, channels)
    # Moves torch's generator on by one channel's weights, which is where the heads' draws begin.
    stem: Any = backbone.get_submodule(kind.stem)
    torch.randn(stem.weight[:, :1].shape)
    return backbone


def input_layout(backbone: str, inputs: InputLayout) -> InputLayout:
    """The inputs, standardised as this backbone wants them."""
    statistics = BACKBONES[backbone].normalization
    return inputs.with_colour_statistics(*statistics) if statistics else inputs


def backbones_in(method: nn.Module) -> list[Backbone]:
    """A method's backbone and every copy of it, such as a moving average."""
    return [each for each in method.modules() if isinstance(each, Backbone)]
