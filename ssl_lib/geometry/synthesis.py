"""From a photo and its depth to its planes and views, at the size of the cache."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from ssl_lib.data.inputs.rgb import RGB
from ssl_lib.errors import InputError
from ssl_lib.geometry.adampi.loading import load_adampi
from ssl_lib.geometry.adampi.network import AdaMpi
from ssl_lib.geometry.layered import layered
from ssl_lib.geometry.mine.loading import load_mine
from ssl_lib.geometry.mine.network import Mine
from ssl_lib.geometry.planes import Planes
from ssl_lib.geometry.render import render


def load_network(synthesizer: str, checkpoint: str, revision: str | None = None) -> AdaMpi | Mine:
    return (load_mine if synthesizer == "mine" else load_adampi)(checkpoint, revision)


class Synthesizer:
    """A network, if one is given, and otherwise `layered`."""

    def __init__(self, network: AdaMpi | Mine | None, planes: int, device: torch.device) -> None:
        self.count, self.device = planes, device
        self.network = network.to(device) if network else None

    @torch.inference_mode()
    def planes(self, rgbd: np.ndarray, for_network: np.ndarray | None = None) -> Planes:
        """Planes with a depth channel, at the size of `rgbd`, which is (4, H, W) in [0, 1].

        `for_network` is the same image at the network's size. For MINE, both may lack depth.
        """
        source = torch.tensor(rgbd, device=self.device)[None]
        if self.network is None:
            return layered(source, self.count)
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):  # true float32 on a GPU
            drawn = self.network(torch.tensor(for_network, device=self.device)[None])
        if not (drawn.layers.isfinite().all() and (1 / drawn.disparity).isfinite().all()):
            raise InputError("views.checkpoint gives planes that are not finite; it is broken.")
        layers = interpolate(drawn.layers[0], source.shape[2:], mode="bilinear", antialias=True)
        planes = replace(drawn, layers=layers[None])
        if len(rgbd) == RGB.channels:
            return planes.blended_with(source).with_depth().merged(self.count)
        return planes.with_depth().blended_with(source).merged(self.count)

    @torch.inference_mode()
    def views(self, planes: Planes, translations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """RGB (K, H, W, 3) uint8, and depth (K, H, W) in [0, 1]."""
        views = render(planes, torch.tensor(translations, device=self.device)[None])[0]
        return as_bytes(views[:, :3].permute(0, 2, 3, 1)), views[:, 3].cpu().numpy()

    @torch.inference_mode()
    def compact(self, planes: Planes) -> tuple[np.ndarray, list[float]]:
        """Layers (S, 5, H, W) uint8, with opacity for density, and their disparities."""
        layers = torch.cat([planes.opacity, planes.colour], dim=2)[0]
        return as_bytes(layers), planes.disparity[0].tolist()


def as_bytes(values: Tensor) -> np.ndarray:
    return (values * 255).round_().clamp_(0, 255).byte().contiguous().cpu().numpy()
