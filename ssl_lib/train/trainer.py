"""One training step of a method: the hooks, the loss, the gradients and the optimiser."""

import logging
from collections.abc import Callable

import torch
from torch import Tensor

from ssl_lib.augment.batch import Batch
from ssl_lib.config.settings import Config
from ssl_lib.device.precision import autocast, choose_precision
from ssl_lib.models.initial_weights import InitialWeights
from ssl_lib.train.build import embedding_width, make_method
from ssl_lib.train.data_parallel import parallelize
from ssl_lib.train.distributed import SINGLE_PROCESS, DistributedContext, detecting_lost_workers
from ssl_lib.train.graphs.fast_step import CaptureFailed, FastStep, FastStepRejected
from ssl_lib.train.graphs.gpu_step import make_backbones_compilable
from ssl_lib.train.loader import Inputs
from ssl_lib.train.optimizer_state import OptimizerState

log = logging.getLogger(__name__)


class Trainer:
    def __init__(
        self,
        config: Config,
        device: torch.device,
        make_batch: Callable[[Inputs], Batch],
        weights: InitialWeights | None = None,
        distributed: DistributedContext = SINGLE_PROCESS,
        gpu_step: str = "plain",
    ) -> None:
        self.device, self.precision = device, choose_precision(config.train.precision, device)
        self.make_batch, self.distributed, self.gpu_step = make_batch, distributed, gpu_step
        self.method = method = make_method(config, weights)
        self.embedding_width = embedding_width(method, config)
        method.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        parallelize(method, distributed)
        groups = method.parameter_groups()
        self.state = OptimizerState(method, config.train, device, self.precision, groups)
        self.why_slower: str | None = None  # set if the chosen kind of step had to be given up
        self._fast: FastStep | None = None
        if gpu_step != "plain":
            make_backbones_compilable(self.method)
            compiles, is_users = gpu_step == "compiled", config.ssl.code.source is not None
            self._fast = FastStep(
                self.method, make_batch, self.backward, self.precision, compiles, is_users
            )

    def step(
        self, inputs: Inputs, lr: float, progress: float, peak_lr: float | None = None
    ) -> Tensor:
        """Learns from one batch. Returns its loss without waiting for the device."""
        with torch.no_grad():
            self.method.before_step(progress)
        with detecting_lost_workers():
            loss = self._set_gradients(inputs)
        self.distributed.average_gradients(self.state.trained.values())
        self.state.step(lr, progress, peak_lr)
        with torch.no_grad():
            self.method.after_step(progress)
        return loss

    def backward(self, batch: Batch) -> Tensor:
        """Sets the gradients to those of the batch's loss, and returns that."""
        self.state.optimizer.zero_grad()
        with autocast(self.device, self.precision):
            loss = self.method(batch)
        self.state.scaler.scale(loss).backward()
        return loss.detach()

    def fall_back(self, gpu_step: str, reason: object) -> None:
        """Goes on with a slower kind of step, and says so."""
        self.why_slower = (
            f"The trial uses a {gpu_step} step instead of a {self.gpu_step} one, because {reason}."
        )
        log.warning("%s", self.why_slower)
        self.gpu_step = gpu_step
        if self._fast and gpu_step == "graphed":
            self._fast.compiles = False
        else:
            self._fast = None
            self.state.optimizer.zero_grad()  # the gradients would hold the graph's memory

    def _set_gradients(self, inputs: Inputs) -> Tensor:
        while self._fast:
            try:
                return self._fast(inputs)
            except FastStepRejected as reason:
                may_be_compiler = isinstance(reason, CaptureFailed) and self.gpu_step == "compiled"
                self.fall_back("graphed" if may_be_compiler else "plain", reason)
        return self.backward(self.make_batch(inputs))
