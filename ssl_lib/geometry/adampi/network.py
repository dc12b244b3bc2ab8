"""The whole network, from a photo and its disparity map to planes."""

import torch
import torchvision
from torch import Tensor, nn

from ssl_lib.geometry.adampi.colours import Decoder, Encoder
from ssl_lib.geometry.adampi.masks import MaskScores
from ssl_lib.geometry.adampi.placement import PlanePlacement, with_disparity
from ssl_lib.geometry.planes import Planes

PIXELS_AT_ONCE = {"cpu": 2**18, "cuda": 2**22}  # of planes; each takes about 600 bytes
LEAST_DENSITY = 1e-4


class AdaMpi(nn.Module):
    def __init__(self, planes: int) -> None:
        super().__init__()
        self.planes = planes
        self.encoder, self.decoder = Encoder(torchvision.models.resnet18()), Decoder()
        self.encoder.encoder.conv1 = nn.Conv2d(4, 64, 7, 2, 3, bias=False)
        self.fmn, self.dpn = MaskScores(), PlanePlacement()

    def forward(self, rgbd: Tensor) -> Planes:
        """Unblended planes of one image (1, 4, H, W) in [0, 1]. H and W are multiples of 128."""
        chunk = max(1, PIXELS_AT_ONCE[rgbd.device.type] // rgbd[0, 0].numel())
        disparity = self.dpn(rgbd, self.planes)
        scores = [self.fmn(with_disparity(rgbd, some)) for some in disparity.split(chunk)]
        feature_mask = torch.cat(scores).softmax(dim=0)  # M
        cumulative = feature_mask.cumsum(dim=0)  # C
        masks = torch.cat([1 - cumulative + feature_mask, feature_mask], dim=1)  # [N, M]

        features = self.encoder(rgbd)
        neck = self.decoder.neck(features[4])
        raw = torch.cat([self.decoder(neck, features, some) for some in masks.split(chunk)])
        density = (raw[:, 3:] * cumulative).relu() + LEAST_DENSITY
        return Planes(torch.cat([density, raw[:, :3].sigmoid()], dim=1)[None], disparity[None])
