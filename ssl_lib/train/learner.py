"""A method with its optimiser, on a device and in a precision."""

import logging
from collections.abc import Callable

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
from ssl_lib.train.fast_step import FastStep, Untrusted
from ssl_lib.train.gpu_step import make_backbones_compilable
from ssl_lib.train.loader import Inputs
from ssl_lib.train.team import ALONE, Team

log = logging.getLogger(__name__)


class Learner(Descent):
    def __init__(
        self,
        config: Config,
        device: torch.device,
        make_batch: Callable[[Inputs], Batch],
        weights: InitialWeights | None = None,
        team: Team = ALONE,
        gpu_step: str = "plain",
    ) -> None:
        self.method, self.embedding_width = make_method(config, weights)
        self.method.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.make_batch, self.team, self.gpu_step = make_batch, team, gpu_step
        divide(self.method, team)
        precision = choose_precision(config.train.precision, device)
        super().__init__(self.method, config.train, device, precision)

        self.why_plain: str | None = None  # if a faster step has been given up
        self._fast: FastStep | None = None
        if gpu_step != "plain":
            make_backbones_compilable(self.method)
            compiles, is_users = gpu_step == "compiled", config.ssl.code.source is not None
            self._fast = FastStep(
                self.method, make_batch, self.backward, precision, compiles, is_users
            )

    def step(self, inputs: Inputs, lr: float, progress: float) -> Tensor:
        """Learns from one batch. Returns its loss without waiting for the device."""
        loss = self._fast_backward(inputs)
        if loss is None:
            loss = self.backward(self.make_batch(inputs))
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

    def _fast_backward(self, inputs: Inputs) -> Tensor | None:
        try:
            return self._fast(inputs) if self._fast else None
        except Untrusted as reason:
            self.why_plain = f"The step is plain, and not {self.gpu_step}: {reason}."
            self.gpu_step, self._fast = "plain", None
            log.warning("%s", self.why_plain)
            return None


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
