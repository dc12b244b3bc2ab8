"""A method with its optimiser, on a device and in a precision."""

import torch
from torch import Tensor

from ssl_lib.backbones import make_backbone
from ssl_lib.batch import Batch
from ssl_lib.config.settings import Config
from ssl_lib.errors import InputError
from ssl_lib.initial_weights import InitialWeights
from ssl_lib.methods.base import Method
from ssl_lib.precision import autocast, choose_precision
from ssl_lib.train.descent import Descent, seeded
from ssl_lib.train.divided import divide
from ssl_lib.train.launching import compile_backbones
from ssl_lib.train.replay import Replay
from ssl_lib.train.team import ALONE, Team


class Learner(Descent):
    def __init__(
        self,
        config: Config,
        device: torch.device,
        weights: InitialWeights | None = None,
        team: Team = ALONE,
        gpu_step: str = "plain",
    ) -> None:
        self.method, self.embedding_width = make_method(config, weights)
        self.method.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.team, self.gpu_step = team, gpu_step
        divide(self.method, team)
        if gpu_step == "compiled":
            compile_backbones(self.method)
        self._replay = None if gpu_step == "plain" else Replay(self.backward, self.method)
        precision = choose_precision(config.train.precision, device)
        super().__init__(self.method, config.train, device, precision)

    def step(self, batch: Batch, lr: float, progress: float) -> Tensor:
        """Learns from one batch. Returns its loss without waiting for the device."""
        loss = (self._replay or self.backward)(batch)
        self.team.average_gradients(self._trained.values())
        self.descend(lr)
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
