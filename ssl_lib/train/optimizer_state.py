"""A network with its optimiser and its loss scaler, which is what a checkpoint holds."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ssl_lib.config.settings import Train
from ssl_lib.errors import InputError
from ssl_lib.registry import OPTIMIZERS
from ssl_lib.train.parameter_groups import parameter_groups

STORED_NAMES = {"momentum_buffer": "velocity"}  # in checkpoints, where they differ from torch's


class OptimizerState:
    def __init__(
        self,
        network: nn.Module,
        train: Train,
        device: torch.device,
        precision: str,
        own_groups: Iterable[Mapping[str, Any]] = (),
    ) -> None:
        self._network, self._clip_grad = network, train.clip_grad
        self.trained = {name: p for name, p in network.named_parameters() if p.requires_grad}
        self._frozen = {name: p for name, p in network.named_parameters() if not p.requires_grad}
        self._groups = parameter_groups(network, own_groups, train)
        factory = OPTIMIZERS[train.optimizer]
        self.optimizer = factory.build([{"params": each.params} for each in self._groups], train)
        for parameter in self.trained.values():
            self.optimizer.state[parameter] = factory.initial_state(parameter)
        self.scaler = torch.amp.GradScaler(device.type, enabled=precision == "fp16")

    def step(self, lr: float, progress: float, peak_lr: float | None = None) -> None:
        """Updates the network from its gradients. `peak_lr` is needed if `lr` has a schedule."""
        if thawed := [name for name, each in self._frozen.items() if each.grad is not None]:
            raise InputError(
                f"ssl.method: {thawed[0]} has a gradient, but it was frozen when the optimiser was "
                "made. To freeze a parameter for a while, give its group an lr_scale of 0."
            )
        for values, group in zip(self.optimizer.param_groups, self._groups, strict=True):
            values.update(group.at(peak_lr if peak_lr and group.fix_lr else lr, progress))
        if self._clip_grad:
            self.scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self.trained.values(), self._clip_grad)
        self.scaler.step(self.optimizer)
        self.scaler.update()

    def tensors(self) -> dict[str, Tensor]:
        of_optimizer = {
            f"{STORED_NAMES.get(kind, kind)}.{name}": tensor
            for name, parameter in self.trained.items()
            for kind, tensor in self.optimizer.state[parameter].items()
        }
        return self._network.state_dict() | of_optimizer

    def restore(self, tensors: dict[str, Tensor], scaler: dict[str, Any]) -> None:
        for name, live in self.tensors().items():
            live.copy_(tensors[name])
        if scaler:
            self.scaler.load_state_dict(scaler)
