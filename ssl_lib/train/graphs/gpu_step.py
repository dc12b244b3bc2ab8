"""`train.gpu_step`: how a step's kernels are made and launched."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import nn

from ssl_lib.config.settings import Config
from ssl_lib.device.compile import compilable
from ssl_lib.models.backbone import ENTRY_POINTS, backbones_in
from ssl_lib.train.distributed import DistributedContext
from ssl_lib.train.schedule import Schedule

WORTH_COMPILING = 3e10  # pixels of one view at one size, over the whole trial
WORTH_CAPTURING = 100  # steps at one size; capturing and checking a graph takes nine


def choose_step(
    config: Config, schedule: Schedule, device: torch.device, distributed: DistributedContext
) -> str:
    if device.type != "cuda" or distributed.world_size > 1:
        return "plain"
    if config.train.gpu_step != "auto":
        return config.train.gpu_step
    sizes = set(schedule.crop_sizes(config.data.crop_size))
    steps = schedule.steps / len(sizes)
    has_triton = torch.cuda.get_device_capability(device) >= (7, 0) and shutil.which("gcc")
    if steps * schedule.batch_size * min(sizes) ** 2 >= WORTH_COMPILING and has_triton:
        return "compiled"
    return "graphed" if steps >= WORTH_CAPTURING else "plain"


def make_backbones_compilable(method: nn.Module) -> None:
    """Changes the method's backbone, and every copy of it, in place."""
    for backbone in backbones_in(method):
        for name in ENTRY_POINTS:
            setattr(backbone, name, partial(compilable(getattr(type(backbone), name)), backbone))


@contextmanager
def autotuning() -> Iterator[None]:
    """cuDNN times its kernels for each new shape, which pays where the shapes repeat."""
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before
