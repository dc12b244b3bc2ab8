"""The part of a method's state that a CUDA graph would freeze, and a way to undo trial steps."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Number

import numpy as np
import torch
from torch import Tensor, nn

TORCHS_OWN = frozenset(vars(nn.Module())) - {"training"}  # hooks, and the tables of its members


def bindings(method: nn.Module) -> dict[str, object]:
    """Each tensor's address, and each number that its modules keep in Python.

    A graph holds these as they were when it was captured, so it is wrong once any has changed.
    """
    found: dict[str, object] = {}

    def visit(name: str, value: object) -> None:
        if isinstance(value, Tensor):
            found[name] = value.data_ptr() if value.is_cuda else value.tolist()
        elif isinstance(value, Number | str | np.ndarray | None):
            found[name] = value.tobytes() if isinstance(value, np.ndarray) else repr(value)
        elif isinstance(value, list | tuple | dict):
            for key, each in value.items() if isinstance(value, dict) else enumerate(value):
                visit(f"{name}[{key!r}]", each)

    for prefix, module in method.named_modules(prefix="self"):
        for name, value in (module._parameters | module._buffers | vars(module)).items():
            if name not in TORCHS_OWN:
                visit(f"{prefix}.{name}", value)
    return found


def first_changed(before: dict[str, object], now: dict[str, object]) -> str | None:
    return next((k for k in before | now if before.get(k, ...) != now.get(k, ...)), None)


def host_random_state() -> object:
    """A graph would repeat at every step whatever had been drawn from these."""
    numpys = np.random.get_state(legacy=False)["state"]
    torchs = torch.get_rng_state().numpy().tobytes()
    return random.getstate(), numpys["key"].tobytes(), numpys["pos"], torchs


@contextmanager
def preserving_state(method: nn.Module, device: torch.device) -> Iterator[None]:
    """Undoes what passes do to BN's statistics, queues, attributes and torch's random numbers."""
    tables: list[dict] = [t for m in method.modules() for t in (vars(m), m._buffers, m._parameters)]
    entries = [dict(table) for table in tables]
    attributes = [each for m in method.modules() for each in vars(m).values()]
    tensors = [*method.parameters(), *method.buffers(), *filter(torch.is_tensor, attributes)]
    saved = [(each, each.detach(), each.detach().clone()) for each in tensors]
    try:
        with torch.random.fork_rng([device], device_type="cuda"):
            yield
    finally:
        for table, before in zip(tables, entries, strict=True):
            table.clear()
            table.update(before)
        for tensor, memory, values in saved:
            if not torch.equal(memory, values):  # a constant may be an expanded view
                memory.copy_(values)
            tensor.data = memory
