"""Measures how long a backbone takes to embed an image. That does not depend on its weights."""

import time
from statistics import median

import torch

from ssl_lib.config.architecture import Architecture
from ssl_lib.device.precision import autocast

BATCH_SIZE = {"cpu": 8, "cuda": 128}
LEAST_PASSES, MOST_PASSES, ENOUGH_SECONDS = 3, 20, 0.2


@torch.no_grad()
def measure(
    architecture: Architecture, channels: int, side: int, device: torch.device, precision: str
) -> dict[str, float]:
    """Its parameters, and its median time an image, of the network that an export gives."""
    layout = {"device": device, "memory_format": torch.channels_last}
    network = architecture.load().for_inference(channels).eval().to(**layout)  # type: ignore[call-overload]
    images = torch.rand(BATCH_SIZE[device.type], channels, side, side).to(**layout)  # type: ignore[call-overload]

    def one_pass() -> float:
        started = time.perf_counter()
        network(images).cpu()  # which waits for a GPU
        return time.perf_counter() - started

    with autocast(device, precision):
        one_pass()  # the first chooses kernels and allocates memory
        seconds = [one_pass() for _ in range(LEAST_PASSES)]
        while sum(seconds) < ENOUGH_SECONDS and len(seconds) < MOST_PASSES:
            seconds.append(one_pass())
    parameters = sum(each.numel() for each in network.parameters())
    return {"parameters": parameters, "milliseconds": 1000 * median(seconds) / len(images)}


def describe(device: torch.device, precision: str) -> str:
    threads = torch.get_num_threads()
    cores = f"{threads} CPU core{'s' * (threads > 1)}"
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else cores
    return f"{name} in {precision}, in batches of {BATCH_SIZE[device.type]}"
