"""Times a short training step of a backbone, on random images, so it needs no data."""

import time
from statistics import fmean

import torch

from ssl_lib.config.settings import Config
from ssl_lib.data.inputs.base import InputLayout
from ssl_lib.device.precision import autocast, choose_precision
from ssl_lib.models.backbone import make_backbone

MOST_IMAGES = {"cpu": 32, "cuda": 256}
MOST_STEPS, MOST_SECONDS = 30, 3


def seconds_per_view(config: Config, device: torch.device) -> float:
    """Of a forward pass, a backward pass and an update."""
    inputs, side = InputLayout.of(config), config.data.crop_size
    backbone = make_backbone(config.model.architecture, inputs.channels, inputs.bands)
    backbone.freeze(config.model.trainable_blocks, config.model.freeze_bn)
    backbone.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    count = min(config.train.batch_size, MOST_IMAGES[device.type])
    views = torch.rand(count, side, side, inputs.channels, device=device).permute(0, 3, 1, 2)
    optimizer = torch.optim.AdamW(backbone.parameters(), fused=True)

    def step() -> float:
        started = time.perf_counter()
        with autocast(device, choose_precision(config.train.precision, device)):
            loss = backbone(views).float().square().mean()
        if loss.requires_grad:
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        loss.detach().clone().item()  # which waits for a GPU
        return time.perf_counter() - started

    step()  # the first chooses kernels and allocates memory
    seconds: list[float] = []
    while len(seconds) < MOST_STEPS and sum(seconds) < MOST_SECONDS:
        seconds.append(step())
    return fmean(seconds) / count
