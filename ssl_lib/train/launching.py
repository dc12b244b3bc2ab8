"""`train.gpu_step`: how a step's kernels are made and launched."""

import shutil
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.models import ResNet

from ssl_lib.config.settings import Config
from ssl_lib.train.schedule import Schedule
from ssl_lib.train.team import Team

WORTH_COMPILING = 3e10  # pixels of one view at one size, over the whole trial
SHAPES_A_PROCESS = 256  # a reused worker meets many; past torch's own 8 it would stop compiling


def choose_step(config: Config, schedule: Schedule, device: torch.device, team: Team) -> str:
    if device.type != "cuda" or team.size > 1:
        return "plain"
    if config.train.gpu_step != "auto":
        return config.train.gpu_step
    if config.ssl.code.source:  # a user's own method may ask the GPU a question in mid-step
        return "plain"
    sizes = set(schedule.crop_sizes(config.data.crop_size))
    pixels = schedule.steps * schedule.batch_size * min(sizes) ** 2 / len(sizes)
    has_triton = torch.cuda.get_device_capability(device) >= (7, 0) and shutil.which("gcc")
    return "compiled" if pixels >= WORTH_COMPILING and has_triton else "graphed"


def compile_backbones(method: nn.Module) -> None:
    """In place. Only they are compiled, so trials that differ in anything else share the result."""
    for module in method.modules():
        if isinstance(module, ResNet):
            module.forward = partial(forward, module)


def forward(backbone: ResNet, images: Tensor) -> Tensor:
    """Evaluation is too short to repay compiling."""
    return (compiled(ResNet.forward) if backbone.training else ResNet.forward)(backbone, images)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    torch._dynamo.config.recompile_limit = SHAPES_A_PROCESS  # for this trial's thread
    return compiled_once(function)


@cache
def compiled_once(function: Callable[..., Any]) -> Callable[..., Any]:
    return torch.compile(function, fullgraph=True, dynamic=False)
