"""A convolution layer that picks the fastest way to compute on its input."""

from torch import Tensor, nn
from torch.nn.functional import linear, pad

from ssl_lib.models.kernels import winograd


class FastConv2d(nn.Conv2d):
    """A ResNet's convolution, with two shortcuts for the small maps deep in the network.

    The first is Winograd's algorithm. The second is for a map of one pixel, where most of the
    kernel lies on padding, so the layer is a linear layer of the remaining taps. That halves a
    CPU's step at 32 px. It also avoids a fault of oneDNN, which leaves part of the bf16 weight
    gradient of a strided convolution over one pixel uninitialised (torch 2.14).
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


def guard_strided_convolutions(network: nn.Module) -> None:
    """Keeps a network from another library clear of that same fault of oneDNN."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d) and layer.padding_mode == "zeros" and min(layer.stride) > 1:
            is_centred = tuple(side // 2 for side in layer.kernel_size) == layer.padding
            if is_centred and all(side % 2 for side in layer.kernel_size):
                layer.register_forward_pre_hook(widen_one_pixel)


def widen_one_pixel(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    """With zeros that the layer's own padding would have added, so its output is the same."""
    (x,) = inputs
    return pad(x, (0, 1, 0, 1)) if x.shape[2:] == (1, 1) else x
