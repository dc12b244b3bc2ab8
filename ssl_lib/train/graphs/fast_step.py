"""A graphed or compiled step, which is trusted only once it has matched the plain one."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor, nn

from ssl_lib.augment.batch import Batch
from ssl_lib.device.compile import compiling
from ssl_lib.train.graphs.cuda_graph import Backward, BrokenCapture, CudaGraphStep
from ssl_lib.train.graphs.method_state import (
    bindings,
    first_changed,
    host_random_state,
    own_numbers,
    preserving_state,
)
from ssl_lib.train.loader import Inputs

PASSES = 2  # the second reads what the first has left in the buffers, such as a queue
# Searching a method's whole state for changes takes the host a few milliseconds. A user's method
# is searched at every step. A built-in one is searched this often, or if its numbers change.
STEPS_BETWEEN_SEARCHES = 100
STEPS_TO_SETTLE = 32  # in which fp16's loss scale comes down, if the gradients overflow
# Rounding alone moves an untrained network's gradients by half their size in bf16. So the plain
# step is also run on views that are scaled by one rounding error, and the fast step may differ from
# it by a multiple of what that changes. Sizes are steadier than directions, and are compared too.
ROUNDING = {"bf16": 2**-8, "fp16": 2**-11, "fp32": 2**-11}  # cuDNN's float32 has 11 bits too
MULTIPLE = 2
VALUES_SHARE, SIZE_SHARE, LEAST_ROUNDINGS = 0.01, 0.25, 5  # what is allowed besides

Results = dict[str, Tensor]
log = logging.getLogger(__name__)


class FastStepRejected(Exception):
    """The graphed or compiled step cannot replace the plain one. The message says why."""


class CaptureFailed(FastStepRejected):
    pass


class FastStep:
    """Sets the gradients and returns the loss, or changes nothing and raises `FastStepRejected`."""

    def __init__(
        self,
        method: nn.Module,
        make_batch: Callable[[Inputs], Batch],
        backward: Callable[[Batch], Tensor],
        precision: str,
        compiles: bool,
        is_users: bool,
    ) -> None:
        self.method, self.make_batch, self.backward = method, make_batch, backward
        self.rounding, self.compiles, self.is_users = ROUNDING[precision], compiles, is_users
        self.graph: CudaGraphStep | None = None
        self.steps_left: float = 0  # until the graph is made and checked again
        self.captured: dict[str, object] = {}
        self.numbers: dict[str, object] = {}
        self.replays = 0
        self.gradients: list[tuple[Tensor, Tensor | None]] = []  # which the graph writes to

    def __call__(self, inputs: Inputs) -> Tensor:
        self.steps_left -= 1
        if not (self.graph and self.graph.fits(inputs) and self.steps_left > 0):
            self.graph, self.gradients = None, []  # so that two are never in memory together
            self.graph = self._checked_graph(inputs)
            self.captured = bindings(self.method)
            self.gradients = [(each, each.grad) for each in self.method.parameters()]
            self.numbers, self.replays = own_numbers(self.method), 0
        else:
            self.replays += 1
            is_due = self.is_users or self.replays % STEPS_BETWEEN_SEARCHES == 1
            if is_due or own_numbers(self.method) != self.numbers:
                check_unchanged(self.captured, self.method)
            for parameter, gradient in self.gradients:  # a hook may have cleared them
                parameter.grad = gradient
        return self.graph(inputs)

    def _checked_graph(self, inputs: Inputs) -> CudaGraphStep:
        def plain(inputs: Inputs) -> Tensor:
            return self.backward(self.make_batch(inputs))

        def rounded_otherwise(inputs: Inputs) -> Tensor:
            return self.backward(scaled(self.make_batch(inputs), 1 + self.rounding))

        def watched(inputs: Inputs) -> Tensor:
            before, drawn = bindings(self.method), host_random_state()
            loss = plain(inputs)
            check_unchanged(before, self.method)
            if host_random_state() != drawn:
                raise FastStepRejected("the method draws random numbers on the host")
            return loss

        expected, nearby = self._results(watched, inputs), self._results(rounded_otherwise, inputs)
        try:
            with preserving_state(self.method, inputs.device), compiling(self.compiles):
                graph = CudaGraphStep(plain, inputs)
            results = self._results(graph, inputs)
        except BrokenCapture:
            raise
        except Exception as error:  # the plain step has just run, so the trial can do without this
            log.debug("The fast step could not be captured.", exc_info=True)
            cause = f"{type(error).__name__}: {error}".splitlines()[0]
            raise CaptureFailed(f"it could not be captured ({cause})") from None
        is_complete = compare(results, expected, nearby, self.rounding)
        self.steps_left = math.inf if is_complete else STEPS_TO_SETTLE
        return graph

    def _results(self, step: Backward, inputs: Inputs) -> Results:
        """Runs a few passes and returns their loss, gradients and buffers, and then undoes them."""
        with preserving_state(self.method, inputs.device):
            losses = torch.stack([step(inputs) for _ in range(PASSES)])
            gradients = [p.grad.flatten() for p in self.method.parameters() if p.grad is not None]
            buffers = {f"buffer {k}": each.clone() for k, each in self.method.named_buffers()}
            return {"loss": losses, "gradients": torch.cat(gradients), **buffers}


def check_unchanged(before: dict[str, object], method: nn.Module) -> None:
    if name := first_changed(before, bindings(method)):
        raise FastStepRejected(
            f"the method changes {name}, and a graph sees only tensors on the GPU that are changed "
            "in place, as by copy_"
        )


def compare(fast: Results, plain: Results, nearby: Results, rounding: float) -> bool:
    """Raises if they differ.

    Returns False if some result overflowed, and so could not be compared.
    """
    is_complete = True
    for name, expected in plain.items():
        if name not in fast or fast[name].shape != expected.shape:
            raise FastStepRejected(f"it differs from the plain step in the shape of its {name}")
        values = [each[name].float() for each in (fast, plain, nearby)]
        sizes = [each.norm() for each in values]
        for (ours, theirs, near), share in (values, VALUES_SHARE), (sizes, SIZE_SHARE):
            size, difference = float(theirs.norm()), float((ours - theirs).norm())
            allowed = MULTIPLE * float((near - theirs).norm())
            allowed += share * size + LEAST_ROUNDINGS * rounding
            if not math.isfinite(allowed):
                is_complete = False
            elif not difference <= allowed:
                amount = f"by {difference:.3g} in {size:.3g}"
                raise FastStepRejected(f"it differs from the plain step in its {name}, {amount}")
    return is_complete


def scaled(batch: Batch, factor: float) -> Batch:
    keys, queries = ([view * factor for view in each] for each in (batch.keys, batch.queries))
    return replace(batch, keys=keys, queries=queries)
