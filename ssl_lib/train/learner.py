"""A method with its optimiser, on a device and in a precision."""

from typing import Any

import torch
from torch import Tensor

from ssl_lib.backbones import make_backbone
from ssl_lib.config.settings import Config
from ssl_lib.methods import METHODS
from ssl_lib.precision import autocast, choose_precision


class Learner:
    def __init__(self, config: Config, device: torch.device) -> None:
        self.device, self.precision = device, choose_precision(config.train.precision, device)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(config.train.seed)
            backbone, width = make_backbone(
                config.model.backbone, config.depth.channel, config.data.crop_size
            )
            self.method = METHODS[config.ssl.method](backbone, width, config.ssl.options)
        self.method.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

        trained = {name: p for name, p in self.method.named_parameters() if p.requires_grad}
        self.optimizer = torch.optim.SGD(
            trained.values(),
            momentum=config.train.momentum,
            weight_decay=config.train.weight_decay,
            fused=True,
        )
        # Made now rather than at the first step, so that a checkpoint can be copied into them
        # and they keep their parameters' memory layout, on which the fused kernel relies.
        self._velocities = {name: torch.zeros_like(p) for name, p in trained.items()}
        for name, parameter in trained.items():
            self.optimizer.state[parameter]["momentum_buffer"] = self._velocities[name]
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.precision == "fp16")

    def step(self, views: list[Tensor], lr: float, progress: float) -> Tensor:
        """Learns from one batch. Returns its loss without waiting for the device."""
        with autocast(self.device, self.precision):
            loss = self.method(views)
        self.scaler.scale(loss).backward()
        self.optimizer.param_groups[0]["lr"] = lr
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        self.method.after_step(progress)
        return loss.detach()

    def tensors(self) -> dict[str, Tensor]:
        velocities = {f"velocity.{name}": each for name, each in self._velocities.items()}
        return self.method.state_dict() | velocities

    def restore(self, tensors: dict[str, Tensor], scaler: dict[str, Any]) -> None:
        for name, live in self.tensors().items():
            live.copy_(tensors[name])
        if scaler:
            self.scaler.load_state_dict(scaler)
