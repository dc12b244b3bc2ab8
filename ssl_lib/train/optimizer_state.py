"""A network with its optimiser, as a checkpoint holds them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from ssl_lib.config.settings import Train


class OptimizerState:
    def __init__(
        self, network: nn.Module, train: Train, device: torch.device, precision: str
    ) -> None:
        self._network, self.device, self.precision = network, device, precision
        self._trained = {name: p for name, p in network.named_parameters() if p.requires_grad}
        self.optimizer = make_optimizer(list(self._trained.values()), train)
        self.scaler = torch.amp.GradScaler(device.type, enabled=precision == "fp16")

    def descend(self, lr: float) -> None:
        self.optimizer.param_groups[0]["lr"] = lr
        self.scaler.step(self.optimizer)
        self.scaler.update()

    def tensors(self) -> dict[str, Tensor]:
        of_optimizer = {
            f"{'velocity' if kind == 'momentum_buffer' else kind}.{name}": tensor
            for name, parameter in self._trained.items()
            for kind, tensor in self.optimizer.state[parameter].items()
        }
        return self._network.state_dict() | of_optimizer

    def restore(self, tensors: dict[str, Tensor], scaler: dict[str, Any]) -> None:
        for name, live in self.tensors().items():
            live.copy_(tensors[name])
        if scaler:
            self.scaler.load_state_dict(scaler)


def make_optimizer(parameters: list[nn.Parameter], train: Train) -> torch.optim.Optimizer:
    """Its state is made now rather than at the first step.

    A checkpoint can then be copied into it, and it keeps the parameters' memory layout, on which
    the fused kernels rely.
    """
    optimizer: torch.optim.Optimizer
    if train.optimizer == "sgd":
        optimizer = torch.optim.SGD(
            parameters, momentum=train.momentum, weight_decay=train.weight_decay, fused=True
        )
        for each in parameters:
            optimizer.state[each] = {"momentum_buffer": torch.zeros_like(each)}
    else:
        optimizer = torch.optim.Adam(parameters, weight_decay=train.weight_decay, fused=True)
        for each in parameters:
            moments = {name: torch.zeros_like(each) for name in ("exp_avg", "exp_avg_sq")}
            optimizer.state[each] = moments | {"step": torch.zeros((), device=each.device)}
    return optimizer


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seeds torch's own draws, and leaves the caller's as they were."""
    on_gpu = device.type == "cuda"
    with torch.random.fork_rng([device] if on_gpu else [], device_type="cuda"):
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            torch.cuda.manual_seed(seed)
        yield
