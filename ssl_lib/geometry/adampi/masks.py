"""Feature masks: a U-Net that scores how far each pixel belongs to a plane."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate


class MaskScores(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = Layer(5, 16)
        self.conv2 = Layer(16, 32, stride=2)
        self.conv3 = Layer(32, 64, stride=2)
        self.conv4 = Layer(64, 128, stride=2)
        self.conv5 = Layer(128, 128)
        self.conv6 = Layer(128 + 64, 64)
        self.conv7 = Layer(64 + 32, 32)
        self.conv8 = Layer(32 + 16, 16)
        self.conv9 = Layer(16, 1)

    def forward(self, x: Tensor) -> Tensor:
        """(S, 5, H, W) → (S, 1, H, W), whose softmax across all planes is the masks."""
        c1 = self.conv1(x)
        c2 = self.conv2(c1)
        c3 = self.conv3(c2)
        x = self.conv5(self.conv4(c3))
        for layer, skip in (self.conv6, c3), (self.conv7, c2), (self.conv8, c1):
            x = interpolate(x, scale_factor=2, mode="bilinear", align_corners=True)
            x = layer(torch.cat([x, skip], dim=1))
        return self.conv9(x)


class Layer(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.layer = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, 1), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x)
