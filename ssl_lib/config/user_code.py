"""Runs a file that the user has named, and reports its errors as bad input."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType

from ssl_lib.errors import InputError
from ssl_lib.io.addresses import local_path
from ssl_lib.io.digests import digest_bytes

IN_A_FILE = r".+\.py:\w+"  # FILE.py:NAME


def read_file(name: str, setting: str) -> bytes:
    path = local_path(name.rpartition(":")[0], setting)
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{setting}: {path}: {error.strerror}.") from None


@cache
def run_file(file: str, source: bytes, setting: str) -> ModuleType:
    module = ModuleType(f"ssl_user_code_{digest_bytes(source)}")
    module.__file__ = str(Path(file).absolute())
    sys.modules[module.__name__] = module  # where pydantic and dataclasses look up annotations
    with user_code_errors(file, setting):
        exec(compile(source, file, "exec"), vars(module))
    return module


@contextmanager
def user_code_errors(file: str, setting: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        frames = [
            each for each in traceback.extract_tb(error.__traceback__) if each.filename == file
        ]
        line = f", line {frames[-1].lineno}" if frames else ""
        raise InputError(f"{setting}: {file}{line}: {type(error).__name__}: {error}") from None
