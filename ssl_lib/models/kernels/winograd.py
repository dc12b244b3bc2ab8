"""3 × 3 convolution of small maps in a quarter of the multiplications.

Lavin and Gray, arXiv:1509.09308: for a tile d of the input and a kernel g, the output's tile is
Aᵀ[(G g Gᵀ) ⊙ (Bᵀ d B)]A. Summed over the channels, each ⊙ is a matrix product. On a small map,
so is the transform of each axis, with the padding and the tiling folded in. torch has no such
kernel for CPUs.
"""

import math
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

# Outside these limits the transforms cost more than they save, as the kernel's is redone each call.
SIDES, LEAST_CHANNELS, LEAST_IMAGES = (2, 3, 4, 7, 8, 12, 14, 16), 128, 32

# Bᵀ, G and Aᵀ of the paper's F(4, 3).
TILE_OF_4 = (
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ],
    [
        [1 / 4, 0, 0],
        [-1 / 6, -1 / 6, -1 / 6],
        [-1 / 6, 1 / 6, -1 / 6],
        [1 / 24, 1 / 12, 1 / 6],
        [1 / 24, -1 / 12, 1 / 6],
        [0, 0, 1],
    ],
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]],
)
# Two pixels between zeros need only Karatsuba's three products.
WHOLE_OF_2 = (
    [[0, 1, 1, 0], [0, 0, 1, 0], [0, 1, 0, 0]],
    [[0, 1, 0], [0, -1, 1], [1, -1, 0]],
    [[1, 1, 0], [1, 0, 1]],
)


def pays(x: Tensor) -> bool:
    """Only in float32 on a CPU: in half precision, the transforms would magnify the rounding."""
    if x.device.type != "cpu" or x.element_size() < 4 or torch.is_autocast_enabled("cpu"):
        return False
    count, channels, height, width = x.shape
    return count >= LEAST_IMAGES and channels >= LEAST_CHANNELS and height == width in SIDES


def convolve(x: Tensor, weight: Tensor) -> Tensor:
    """`conv2d(x, weight, padding=1)` of square maps, channels-last."""
    count, channels, side, _ = x.shape
    down, across, of_kernel, up, back = transforms(side, x.dtype)
    lines, terms = len(down), len(of_kernel)
    g = of_kernel @ weight.permute(2, 3, 0, 1).reshape(9, -1)  # (terms, K · C)
    d = down @ x.permute(2, 3, 0, 1).reshape(side, -1)  # (lines, W · N · C)
    d = across.expand(lines, -1, -1).bmm(d.view(lines, side, -1))  # (lines, lines, N · C)
    tiles = math.isqrt(lines**2 // terms)  # along each axis
    m = Products.apply(d.view(tiles, terms, -1, channels), g.view(terms, -1, channels))
    y = back.expand(lines, -1, -1).bmm(m.view(lines, lines, -1))  # (lines, W, N · K)
    y = (up @ y.view(lines, -1)).view(side, side, count, -1)
    return y.permute(2, 3, 0, 1).contiguous(memory_format=torch.channels_last)


class Products(torch.autograd.Function):
    """`d @ g.mT`, without the copies of g and of its gradient that broadcasting would make."""

    @staticmethod
    def forward(ctx: Any, d: Tensor, g: Tensor) -> Tensor:
        ctx.save_for_backward(d, g)
        m = d.new_empty(*d.shape[:-1], g.shape[1])
        for row, product in zip(d, m, strict=True):
            torch.bmm(row, g.mT, out=product)
        return m

    @staticmethod
    def backward(ctx: Any, dm: Tensor) -> tuple[Tensor, Tensor | None]:
        d, g = ctx.saved_tensors
        dg = None
        if ctx.needs_input_grad[1]:
            dg = dm[0].mT @ d[0]
            for row in range(1, len(d)):
                dg.baddbmm_(dm[row].mT, d[row])
        return Products.apply(dm, g.mT), dg


@cache
# Tensors that are cached in inference mode could never be trained with.
@torch.inference_mode(False)
def transforms(side: int, dtype: torch.dtype) -> list[Tensor]:
    """The transforms of the input's rows and columns, the kernel, and the output's rows and
    columns.

    Rows are listed tile by tile and columns term by term. So a row of tiles has all its terms
    together, each with its tiles side by side.
    """
    algorithm = WHOLE_OF_2 if side <= 2 else TILE_OF_4
    b, g, a = (torch.tensor(each, dtype=torch.float64) for each in algorithm)
    tile = len(a)
    padded = pad(torch.eye(side, dtype=b.dtype), (0, 0, 1, 1 + -side % tile))  # picks each pixel
    inward = b @ padded.unfold(0, tile + 2, tile).mT  # (tiles, terms, side)
    outward = a.T @ padded[1:-1].unfold(0, tile, tile).mT
    down, up = (each.flatten(0, 1) for each in (inward, outward))
    across, back = (each.transpose(0, 1).flatten(0, 1) for each in (inward, outward))
    return [each.to(dtype).contiguous() for each in (down, across, torch.kron(g, g), up.T, back.T)]
