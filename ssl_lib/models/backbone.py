"""What the rest of the product needs of a backbone."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from ssl_lib.config.architecture import Architecture, Normalization
from ssl_lib.config.settings import Config
from ssl_lib.data.inputs.base import InputLayout
from ssl_lib.data.inputs.rgb import RGB
from ssl_lib.errors import InputError

LEAST_SIZE = 16  # of `data.crop_size`
ENTRY_POINTS = ("forward", "feature_map", "visible_tokens")  # what a method may call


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
    stem: ClassVar[str | None]  # the name of the convolution that reads the pixels, if one does
    size_multiple: ClassVar[int] = 1  # the side of a view must be a multiple of this
    fixed_size: ClassVar[int | None] = None  # the only side that it takes, if it takes only one
    patch_size: ClassVar[int | None] = None  # set if it has `visible_tokens`
    has_bn: ClassVar[bool] = True  # pretrained weights without batch norm are trained more gently
    # The mean and standard deviation of each colour, if it needs others than the input's own.
    normalization: ClassVar[Normalization | None] = None
    # The model of timm, and the ResNet of torchvision, that can load an export of it, if any.
    timm_name: ClassVar[str | None] = None
    timm_arguments: ClassVar[Mapping[str, Any]] = {}
    torchvision_name: ClassVar[str | None] = None
    stored_keys: ClassVar[Mapping[str, str]] = {}  # its keys in a file, where they differ
    classifier_keys: ClassVar[tuple[str, ...]] = ()  # the starts of keys that a file has besides

    bands: int = RGB.channels  # how many of its channels are the image's own, and not depth
    frozen_layers: tuple[str, ...] = ()  # these stay in evaluation mode

    def blocks(self) -> list[nn.Module]:
        """Its layers in groups, from input to output. Each parameter is in exactly one."""
        raise NotImplementedError

    def feature_map(self, images: Tensor) -> Tensor:
        """The grid of features (N, channels, h, w), before pooling."""
        for block in self.blocks():
            images = block(images)
        return images

    def forward(self, images: Tensor) -> Tensor:
        return self.feature_map(images).mean(dim=(2, 3))

    def visible_tokens(self, images: Tensor, visible: Tensor) -> Tensor:
        """A ViT's output (N, T, width) when it sees only the patches numbered in `visible` (N, V).

        Its class and register tokens come first, and those V patches last.
        """
        raise NotImplementedError

    def freeze(self, trainable_blocks: int | None, batch_norm: bool = False) -> Self:
        """Freezes all but the last blocks, and with `batch_norm` the statistics of the rest.

        Nothing before the first trained block needs a gradient, so the backward pass ends there.
        """
        blocks = self.blocks()
        frozen = blocks[: max(0, len(blocks) - trainable_blocks)] if trainable_blocks else []
        layers = {layer for block in frozen for layer in block.requires_grad_(False).modules()}
        self.frozen_layers = tuple(
            name
            for name, layer in self.named_modules()
            if layer in layers or (batch_norm and isinstance(layer, _BatchNorm))
        )
        return self.train(self.training)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for name in self.frozen_layers:
            self.get_submodule(name).training = False
        return self

    def stored_state(self) -> dict[str, Tensor]:
        """Its tensors under the keys that its own library gives them in a file."""
        return {self.stored_keys.get(key, key): each for key, each in self.state_dict().items()}

    @classmethod
    def from_stored(cls, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        ours = {stored: key for key, stored in cls.stored_keys.items()}
        return {ours.get(key, key): each for key, each in tensors.items()}

    def namings(self) -> list[dict[str, str]]:
        """The ways in which files name its tensors, each as a map from their keys to its own."""
        keys = list(self.state_dict())
        return [{key: key for key in keys}, dict(zip(as_sequential(self), keys, strict=True))]

    @classmethod
    def nearest_size(cls, side: int) -> int:
        """The side of a view that it takes."""
        patches, least = side / cls.size_multiple, math.ceil(LEAST_SIZE / cls.size_multiple)
        return cls.fixed_size or cls.size_multiple * max(least, math.floor(patches + 0.5))

    @classmethod
    def for_inference(cls, channels: int) -> nn.Module:
        """The network that `load_encoder` hands to users, into which stored weights are loaded."""
        return cls.with_channels(cls(), channels)

    @classmethod
    def with_channels(cls, network: nn.Module, channels: int) -> Any:
        """Gives the network's stem this many channels, in place, and returns the network."""
        if channels == RGB.channels:
            return network
        if cls.stem is None:
            raise InputError(
                "depth.channel and data.bands change the convolution that reads the pixels, and "
                "model.backbone does not start with a plain one."
            )
        stem: Any = network.get_submodule(cls.stem)
        weight = stem.weight.detach()[:, :channels]
        if channels > stem.in_channels:
            shape = stem.out_channels, channels - stem.in_channels, *stem.kernel_size
            added = nn.init.kaiming_normal_(torch.empty(shape), mode="fan_out")
            weight = torch.cat([weight, added], dim=1)
        stem.weight = nn.Parameter(weight.contiguous())
        stem.in_channels = channels
        return network


def as_sequential(network: nn.Module) -> list[str]:
    """Its keys as `nn.Sequential(*network.children())` would have them."""
    numbers = {name: str(number) for number, (name, _) in enumerate(network.named_children())}
    parts = (key.partition(".") for key in network.state_dict())
    return [numbers.get(child, child) + dot + rest for child, dot, rest in parts]


def make_backbone(architecture: Architecture, channels: int, bands: int = RGB.channels) -> Backbone:
    """A seed gives the same weights, here and in the heads, whatever channels are added."""
    kind = architecture.load()
    backbone = kind()
    backbone.bands = bands
    with torch.random.fork_rng([]):
        kind.with_channels(backbone, channels)
    # Moves torch's generator on by one channel's weights, which is where the heads' draws begin.
    if kind.stem:
        torch.randn(backbone.get_parameter(f"{kind.stem}.weight")[:, :1].shape)
    return backbone


def input_layout(config: Config) -> InputLayout:
    """A trial's inputs, standardised as its backbone wants them."""
    statistics = config.model.architecture.load().normalization
    return InputLayout.of(config).with_colour_statistics(statistics)


def backbones_in(method: nn.Module) -> list[Backbone]:
    """A method's backbone and every copy of it, such as a moving average."""
    return [each for each in method.modules() if isinstance(each, Backbone)]
