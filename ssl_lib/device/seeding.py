"""Seeding torch's generators for one block of work."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor

GENERATORS = {"cpu": "generator.cpu", "cuda": "generator.cuda"}  # their names in a checkpoint


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seeds torch's own draws, and leaves the caller's as they were."""
    on_gpu = device.type == "cuda"
    with torch.random.fork_rng([device] if on_gpu else [], device_type="cuda"):
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            torch.cuda.manual_seed(seed)
        yield


def generator_states(device: torch.device) -> dict[str, Tensor]:
    """Where torch's own draws have got to."""
    states = {GENERATORS["cpu"]: torch.get_rng_state()}
    if device.type == "cuda":
        states[GENERATORS["cuda"]] = torch.cuda.get_rng_state(device)
    return states


def restore_generators(states: Mapping[str, Tensor], device: torch.device) -> None:
    if GENERATORS["cpu"] in states:
        torch.set_rng_state(states[GENERATORS["cpu"]])
    if GENERATORS["cuda"] in states and device.type == "cuda":
        torch.cuda.set_rng_state(states[GENERATORS["cuda"]], device)
