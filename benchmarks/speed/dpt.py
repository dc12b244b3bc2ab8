"""DPT alone, on a batch that is ready."""

import torch

from benchmarks.speed.figures import rates
from ssl_lib.device.precision import autocast
from ssl_lib.geometry.dpt import BATCH_SIZE, Dpt


@torch.inference_mode()
def bare_rates(dpt: Dpt, side: int, rounds: int) -> list[float]:
    """transformers' own forward pass, all of it in the device's fastest precision."""
    dpt.model.head = dpt.head
    pixels = torch.randn(BATCH_SIZE[dpt.device.type], 3, side, side, device=dpt.device)
    passes = 8 if pixels.is_cuda else 1

    def forward() -> None:
        with autocast(dpt.device, dpt.precision):
            sum(dpt.model(pixels).predicted_depth.sum() for _ in range(passes)).item()

    return rates(forward, passes * len(pixels), 1 + rounds)[1:]
