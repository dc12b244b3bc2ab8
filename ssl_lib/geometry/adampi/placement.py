"""Plane adjustment: at which disparities an image's planes should stand."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate, scaled_dot_product_attention

WIDTHS = (5, 8, 16, 32, 64, 128)
TOKEN, HEADS, HEAD = 128, 4, 32


class PlanePlacement(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        blocks = nn.Sequential(*(Block(*widths) for widths in pairwise(WIDTHS)))
        self.context_encoder = nn.ModuleDict({"res_blocks": blocks})
        self.self_attention = Attention()
        self.embed = nn.Sequential(nn.Linear(TOKEN, HEAD), nn.ReLU())
        self.to_disp = nn.ModuleDict({"linear": nn.Linear(HEAD, 1)})

    def forward(self, rgbd: Tensor, planes: int) -> Tensor:
        """(1, 4, H, W) → (S,). Nothing keeps them in order, or positive."""
        initial = 1 - 0.999 * torch.arange(1, planes + 1, device=rgbd.device) / (planes + 1)
        small = interpolate(rgbd, scale_factor=0.25, mode="bilinear", align_corners=True)
        tokens = self.context_encoder["res_blocks"](with_disparity(small, initial)).mean((2, 3))
        offsets = self.to_disp["linear"](self.embed(self.self_attention(tokens)))
        return initial + offsets[:, 0] / planes


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, padding=1)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1)
        self.conv3 = nn.Conv2d(inputs, outputs, 1)
        self.bn = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return avg_pool2d((self.conv3(x) + self.conv2(self.bn(self.conv1(x).relu()))).relu(), 2)


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.wQs, self.wKs, self.wVs = (
            nn.ModuleList(nn.Linear(TOKEN, HEAD) for _ in range(HEADS)) for _ in range(3)
        )
        self.fusion = nn.Linear(TOKEN, TOKEN)

    def forward(self, tokens: Tensor) -> Tensor:
        heads = [
            scaled_dot_product_attention(query(tokens), key(tokens), value(tokens))
            for query, key, value in zip(self.wQs, self.wKs, self.wVs, strict=True)
        ]
        return self.fusion(torch.cat(heads, dim=1))


def with_disparity(rgbd: Tensor, disparity: Tensor) -> Tensor:
    """(S, 5, H, W): a copy of the image for each plane, with its disparity as a last channel."""
    constant = disparity.view(-1, 1, 1, 1).expand(-1, 1, *rgbd.shape[2:])
    copies = torch.cat([rgbd.expand(len(disparity), -1, -1, -1), constant], dim=1)
    return copies.contiguous(memory_format=torch.channels_last)
