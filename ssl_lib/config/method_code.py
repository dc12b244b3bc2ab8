"""Finds the class that `ssl.method` names, without importing torch until it is needed."""

import re
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from ssl_lib.config.declare import match_choice
from ssl_lib.config.user_code import IN_A_FILE, read_file, run_file, user_code_errors
from ssl_lib.errors import InputError, did_you_mean
from ssl_lib.registry import METHODS

if TYPE_CHECKING:
    from ssl_lib.methods.base import Method

# All methods of a sweep share their data, starting weights and evaluation.
OWN_DEFAULTS = ("augment.", "train.", "ssl.num_views", "depth.dropout")


def method_name(name: str) -> str:
    """Normalises the spelling of a built-in method, and leaves a user's FILE.py:CLASS as it is."""
    if re.fullmatch(IN_A_FILE, name):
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
        return cls(name) if name in METHODS else cls(name, read_file(name, "ssl.method"))

    def load(self) -> "type[Method]":
        if self.source is None:
            return METHODS[self.name]

        base = resolve_name("ssl_lib.methods.base:Method")
        file, _, wanted = self.name.rpartition(":")
        methods: dict[str, Any] = {
            name: each
            for name, each in vars(run_file(file, self.source, "ssl.method")).items()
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
        file = self.name.rpartition(":")[0]
        return nullcontext() if self.source is None else user_code_errors(file, "ssl.method")
