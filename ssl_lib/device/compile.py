"""Functions that go through `torch.compile` while a compiled step is captured, and only then.

Each is compiled apart from the others, so trials that differ in anything else share the result.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import ParamSpec, TypeVar

import torch

# A reused worker meets many shapes, and torch would stop compiling after 8.
SHAPES_PER_PROCESS = 256

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
_compiling = ContextVar("compiling", default=False)


def compilable(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        # Inside another compilable function, it is traced as a part of that one.
        is_outermost = not torch.compiler.is_compiling() and _compiling.get()
        return (compiled(function) if is_outermost else function)(*args, **kwargs)

    return call


@contextmanager
def compiling(enabled: bool = True) -> Iterator[None]:
    if enabled:
        torch._dynamo.config.recompile_limit = SHAPES_PER_PROCESS  # it is kept for each thread
    token = _compiling.set(enabled)
    try:
        yield
    finally:
        _compiling.reset(token)


@cache
def compiled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    return torch.compile(function, fullgraph=True, dynamic=False)
