"""A backbone around a network that was written elsewhere."""

import math
from typing import ClassVar

import torch
from torch import Tensor, nn

from ssl_lib.config.architecture import Architecture
from ssl_lib.models.backbone import Backbone, as_sequential
from ssl_lib.models.kernels.convolution import guard_strided_convolutions


class WrappedBackbone(Backbone):
    """A subclass builds the network. `inspection.py` finds out the rest by running it."""

    architecture: ClassVar[Architecture]
    block_names: ClassVar[list[list[str]]]  # of each block's modules and loose parameters

    def __init__(self) -> None:
        super().__init__()
        self.network = self.build()
        guard_strided_convolutions(self.network)

    def build(self) -> nn.Module:
        raise NotImplementedError

    def declared(self) -> dict[str, object]:
        """Those of `Backbone`'s declarations that the network states itself.

        `fixed_size` and `patch_size` are only claims, which inspection tries out.
        """
        raise NotImplementedError

    def forward(self, images: Tensor) -> Tensor:
        return self.network(images)

    def blocks(self) -> list[nn.Module]:
        modules, parameters = dict(self.named_modules()), dict(self.named_parameters())
        return [
            nn.ModuleList(
                modules[name] if name in modules else nn.ParameterList([parameters[name]])
                for name in names
            )
            for names in self.block_names
        ]

    def namings(self) -> list[dict[str, str]]:
        keys = list(self.state_dict())
        theirs = self.stored_state(), self.network.state_dict(), as_sequential(self.network)
        return [dict(zip(each, keys, strict=True)) for each in theirs]

    def file_keys(self) -> dict[str, str]:
        """For each of the network's keys, the one that its library writes to a file."""
        return {key: key for key in self.network.state_dict()}


def as_grid(tokens: Tensor, images: Tensor, patch_size: int) -> Tensor:
    """(N, T, D) → (N, D, h, w), without the class and register tokens, which come first."""
    rows, columns = (side // patch_size for side in images.shape[2:])
    if rows * columns > tokens.shape[1]:  # the network merges patches as it goes
        rows = columns = math.isqrt(tokens.shape[1])
    return tokens[:, -rows * columns :].transpose(1, 2).unflatten(2, (rows, columns))


def keeping(tokens: Tensor, visible: Tensor, patches: int) -> Tensor:
    """The tokens before the patches, and of the patches only the `visible` ones."""
    first = tokens.shape[1] - patches
    kept = tokens[:, first:].gather(1, visible[..., None].expand(-1, -1, tokens.shape[2]))
    return torch.cat([tokens[:, :first], kept], dim=1)
