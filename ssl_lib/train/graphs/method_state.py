"""The part of a method's state that a CUDA graph would freeze, and a way to undo trial steps."""

import logging
import pickle
import random
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FunctionType, ModuleType

import numpy as np
import torch
from torch import Tensor, nn

TORCHS_OWN = frozenset(vars(nn.Module())) - {"training"}  # hooks, and the tables of its members


def bindings(method: nn.Module) -> dict[str, object]:
    """Each tensor's address, and all that the method and its file keep in Python.

    A graph holds these as they were when it was captured, so it is wrong once any has changed.
    """
    found: dict[str, object] = {}
    seen: set[int] = set()

    def visit(name: str, value: object) -> None:
        if (summary := summary_of(value)) is not None:
            found[name] = summary
        elif id(value) not in seen:
            seen.add(id(value))
            for suffix, member in members_of(value):
                visit(name + suffix, member)

    visit("self", method)
    for name, value in vars(sys.modules[type(method).__module__]).items():
        if not name.startswith("__"):
            visit(name, value)
    return found


def summary_of(value: object) -> object:
    """Something that changes when a tensor is replaced, or a number or a generator changes."""
    match value:
        case None | str() | int() | float() | np.generic():
            return repr(value)
        case Tensor():
            return value.data_ptr() if value.is_cuda else value.tolist(), value.requires_grad
        case np.ndarray():
            return value.tobytes()
        case random.Random():
            return value.getstate()
        case np.random.Generator() | np.random.RandomState():
            return pickle.dumps(value)
        case torch.Generator():
            return value.get_state().tolist()
    return None


def members_of(value: object) -> Iterable[tuple[str, object]]:
    match value:
        case nn.Module():
            members = {**value._parameters, **value._buffers, **value._modules, **vars(value)}
            return ((f".{k}", each) for k, each in members.items() if k not in TORCHS_OWN)
        case dict():
            return ((f"[{k!r}]", each) for k, each in value.items())
        case list() | tuple() | set() | deque():
            return ((f"[{k}]", each) for k, each in enumerate(value))
        case type() | ModuleType() | FunctionType() | logging.Logger():
            return ()
    return ((f".{k}", each) for k, each in getattr(value, "__dict__", {}).items())


def first_changed(before: dict[str, object], now: dict[str, object]) -> str | None:
    return next((k for k in before | now if before.get(k, ...) != now.get(k, ...)), None)


def host_random_state() -> object:
    """The state of the host's generators. A graph would repeat their draws at every step."""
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


def own_numbers(method: nn.Module) -> dict[str, object]:
    """The plain numbers among a method's own attributes, such as a scheduled temperature."""
    return {k: v for k, v in vars(method).items() if isinstance(v, int | float | np.generic)}
