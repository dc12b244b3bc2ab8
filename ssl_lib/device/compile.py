"""Functions that go through `torch.compile` while a compiled step is captured, and only then.

Each is compiled apart from the others, so trials that differ in anything else share the result.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import ParamSpec, TypeVar

import torch

SHAPES_A_PROCESS = 256  # a reused worker meets many; past torch's own 8 it would stop compiling

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
_compiling = ContextVar("compiling", default=False)


def compilable(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """The function must not call another that is marked so."""

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return (compiled(function) if _compiling.get() else function)(*args, **kwargs)

    return call


@contextmanager
def compiling(enabled: bool = True) -> Iterator[None]:
    if enabled:
        torch._dynamo.config.recompile_limit = SHAPES_A_PROCESS  # it is kept for each thread
    token = _compiling.set(enabled)
    try:
        yield
    finally:
        _compiling.reset(token)


@cache
def compiled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    return torch.compile(function, fullgraph=True, dynamic=False)
