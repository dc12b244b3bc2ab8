"""Finds the class that `ssl.method` names, without importing torch until it is needed."""

import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ssl_lib.config.declare import match_choice
from ssl_lib.errors import InputError, did_you_mean
from ssl_lib.io.addresses import local_path
from ssl_lib.io.digests import digest_bytes
from ssl_lib.registry import METHODS

if TYPE_CHECKING:
    from ssl_lib.methods.base import Method

# All methods of a sweep share their data, starting weights and evaluation.
OWN_DEFAULTS = ("augment.", "train.", "ssl.num_views", "depth.dropout")


def method_name(name: str) -> str:
    """Normalises the spelling of a built-in method, and leaves a user's FILE.py:CLASS as it is."""
    if re.fullmatch(r".+\.py:\w+", name):
        return name
    if known := match_choice(name, [*METHODS, "moco_v2"]):
        return known.removesuffix("_v2")
    raise ValueError(name)


@dataclass(frozen=True)
class MethodCode:
    """Holds a user's file itself, so that it can be sent to a worker that cannot see the file."""

    name: str
    source: bytes | None = field(default=None, repr=False)

    @classmethod
    def read(cls, name: str) -> "MethodCode":
        if name in METHODS:
            return cls(name)
        path = local_path(name.rpartition(":")[0], "ssl.method")
        try:
            return cls(name, path.read_bytes())
        except OSError as error:
            raise InputError(f"ssl.method: {path}: {error.strerror}.") from None

    def load(self) -> "type[Method]":
        if self.source is None:
            return METHODS[self.name]

        base = resolve_name("ssl_lib.methods.base:Method")
        file, _, wanted = self.name.rpartition(":")
        methods: dict[str, Any] = {
            name: each
            for name, each in vars(run_file(file, self.source)).items()
            if isinstance(each, type) and issubclass(each, base) and each is not base
        }
        if wanted not in methods:
            raise InputError(
                f"ssl.method: {file} has no subclass of ssl_lib.Method named {wanted}."
                f"{did_you_mean(wanted, methods)}"
            )
        method = methods[wanted]
        if method.__init__ is base.__init__ or method.forward is base.forward:
            raise InputError(f"ssl.method: {self.name} needs its own __init__ and forward.")
        for name in method.defaults:
            if not name.startswith(OWN_DEFAULTS):
                raise InputError(
                    f"ssl.method: the defaults of {self.name} name {name}, but may name only "
                    f"those that start with {', '.join(OWN_DEFAULTS)}."
                )
        return method

    def error_context(self) -> AbstractContextManager[None]:
        """Reports an exception from a user's code as bad input, with its file and line."""
        return (
            nullcontext() if self.source is None else user_code_errors(self.name.rpartition(":")[0])
        )


@cache
def run_file(file: str, source: bytes) -> ModuleType:
    module = ModuleType(f"ssl_method_{digest_bytes(source)}")
    module.__file__ = str(Path(file).absolute())
    sys.modules[module.__name__] = module  # where pydantic and dataclasses look up annotations
    with user_code_errors(file):
        exec(compile(source, file, "exec"), vars(module))
    return module


@contextmanager
def user_code_errors(file: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        frames = [
            each for each in traceback.extract_tb(error.__traceback__) if each.filename == file
        ]
        line = f", line {frames[-1].lineno}" if frames else ""
        raise InputError(f"ssl.method: {file}{line}: {type(error).__name__}: {error}") from None
