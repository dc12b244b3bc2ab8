"""A method with its optimiser, on a device and in a precision."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from ssl_lib.backbones import make_backbone
from ssl_lib.batch import Batch
from ssl_lib.config.settings import Config, Train
from ssl_lib.errors import InputError
from ssl_lib.initial_weights import InitialWeights
from ssl_lib.methods.base import Method
from ssl_lib.precision import autocast, choose_precision
from ssl_lib.train.divided import divide
from ssl_lib.train.launching import compile_backbones
from ssl_lib.train.replay import Replay
from ssl_lib.train.team import ALONE, Team


class Learner:
    def __init__(
        self,
        config: Config,
        device: torch.device,
        weights: InitialWeights | None = None,
        team: Team = ALONE,
        gpu_step: str = "plain",
    ) -> None:
        self.device, self.precision = device, choose_precision(config.train.precision, device)
        self.method, self.embedding_width = make_method(config, weights)
        self.method.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.team, self.gpu_step = team, gpu_step
        divide(self.method, team)
        if gpu_step == "compiled":
            compile_backbones(self.method)
        self._replay = None if gpu_step == "plain" else Replay(self.backward, self.method)

        self._trained = {name: p for name, p in self.method.named_parameters() if p.requires_grad}
        self.optimizer = make_optimizer(list(self._trained.values()), config.train)
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.precision == "fp16")

    def step(self, batch: Batch, lr: float, progress: float) -> Tensor:
        """Learns from one batch. Returns its loss without waiting for the device."""
        loss = (self._replay or self.backward)(batch)
        self.team.average_gradients(self._trained.values())
        self.optimizer.param_groups[0]["lr"] = lr
        self.scaler.step(self.optimizer)
        self.scaler.update()
        with torch.no_grad():
            self.method.after_step(progress)
        return loss

    def backward(self, batch: Batch) -> Tensor:
        """Sets the gradients to those of the batch's loss, and returns that."""
        self.optimizer.zero_grad()
        with autocast(self.device, self.precision):
            loss = self.method(batch)
        self.scaler.scale(loss).backward()
        return loss.detach()

    def tensors(self) -> dict[str, Tensor]:
        of_optimizer = {
            f"{'velocity' if kind == 'momentum_buffer' else kind}.{name}": tensor
            for name, parameter in self._trained.items()
            for kind, tensor in self.optimizer.state[parameter].items()
        }
        return self.method.state_dict() | of_optimizer

    def restore(self, tensors: dict[str, Tensor], scaler: dict[str, Any]) -> None:
        for name, live in self.tensors().items():
            live.copy_(tensors[name])
        if scaler:
            self.scaler.load_state_dict(scaler)


def make_method(config: Config, weights: InitialWeights | None = None) -> tuple[Method, int]:
    """The method, on the CPU, and the width of its embeddings."""
    with seeded(config.train.seed, torch.device("cpu")):
        backbone, width = make_backbone(config.model.backbone, config.depth.channel)
        if weights:
            weights.load_into(backbone)
        method = config.ssl.code.load()(backbone, width, config.ssl.options)
    if getattr(method, "backbone", None) is not backbone:
        raise InputError(f"ssl.method: {config.ssl.method} must keep its encoder as self.backbone.")
    with torch.no_grad():
        embedding_width = method.eval().projector(torch.zeros(1, width)).shape[1]
    return method.train(), embedding_width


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
