"""3 × 3 convolution of small maps in a quarter of the multiplications.

Lavin and Gray, arXiv:1509.09308: for a tile d of the input and a kernel g, the output's tile is
Aᵀ[(G g Gᵀ) ⊙ (Bᵀ d B)]A. Summed over the channels, each ⊙ is a matrix product. On a small map,
so is each transform, with the padding and the tiling folded in. torch has no such kernel for CPUs.
"""

from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import pad

# Elsewhere the transforms cost more than they save. The kernels' is made anew at each call.
SIDES, LEAST_CHANNELS, LEAST_IMAGES = (2, 3, 4, 7, 8), 128, 32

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
    of_input, of_kernel, to_output = transforms(side, x.dtype)
    terms = len(of_kernel)
    g = of_kernel @ weight.permute(2, 3, 0, 1).reshape(9, -1)  # (terms, K · C)
    d = of_input.expand(count, -1, -1).bmm(x.flatten(2).mT)  # (N, tiles · terms, C)
    m = d.view(-1, terms, channels).transpose(0, 1) @ g.view(terms, -1, channels).mT
    y = to_output.expand(count, -1, -1).bmm(m.transpose(0, 1).reshape(count, -1, len(weight)))
    return y.view(count, side, side, -1).permute(0, 3, 1, 2)


@cache
@torch.inference_mode(False)  # or what is cached under it could never be trained with
def transforms(side: int, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    """For flattened maps: (tiles · terms, side²), (terms, 9) and (side², tiles · terms)."""
    algorithm = WHOLE_OF_2 if side <= 2 else TILE_OF_4
    b, g, a = (torch.tensor(each, dtype=torch.float64) for each in algorithm)
    tile = len(a)
    padded = pad(torch.eye(side, dtype=b.dtype), (0, 0, 1, 1 + -side % tile))  # picks each pixel
    inward = b @ padded.unfold(0, tile + 2, tile).mT  # (tiles, terms, side), along one axis
    outward = a.T @ padded[1:-1].unfold(0, tile, tile).mT

    def along_both(one: Tensor) -> Tensor:
        return torch.einsum("tai,ubj->tuabij", one, one).reshape(-1, side**2).to(dtype)

    return along_both(inward), torch.kron(g, g).to(dtype), along_both(outward).T.contiguous()
