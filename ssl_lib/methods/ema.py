"""The exponential moving average that a target network keeps of an online one."""

import torch
from torch import nn


@torch.no_grad()
def ema_update(target: nn.Module, online: nn.Module, momentum: float) -> None:
    """target ← momentum · target + (1 − momentum) · online, for each parameter."""
    torch._foreach_lerp_([*target.parameters()], [*online.parameters()], 1 - momentum)
