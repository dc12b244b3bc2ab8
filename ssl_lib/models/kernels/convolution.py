"""A convolution layer that picks the fastest way to compute on its input."""

from torch import Tensor, nn
from torch.nn.functional import linear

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
