"""Reads the tensors in other people's checkpoints, and runs none of the code that those name."""

import argparse
import pickletools
import re
import zipfile
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from ssl_lib.errors import InputError

MAPPINGS = re.compile(r"dict|config$|cfg|munch|box$", re.IGNORECASE)  # by their classes' names


class Placeholder(list):
    """Stands in for any class or function that a pickle names, and does nothing."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass

    __hash__ = object.__hash__  # type: ignore[assignment]


class MappingPlaceholder:
    """The same for a subclass of dict, since torch sets the items of none but the standard ones."""

    def __new__(cls, *arguments: Any) -> Any:
        return OrderedDict()


def read_tensors(path: Path, original: str | None = None) -> dict[str, Tensor]:
    """Every tensor in the file, by its dotted name. If it is a copy, errors name its `original`."""
    try:
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        with torch.serialization.safe_globals([argparse.Namespace, *placeholders_for(path)]):
            return tensors_in(torch.load(path, "cpu", weights_only=True))
    except Exception:  # a broken pickle can raise anything
        raise InputError(
            f"{original or path} is damaged, or is neither a .safetensors file nor one that torch "
            "can load without running code."
        ) from None


def placeholders_for(path: Path) -> list[Any]:
    """One for each name that torch's restricted unpickler would refuse, such as NumPy's scalar."""
    is_zip = zipfile.is_zipfile(path)
    found = torch.serialization.get_unsafe_globals_in_checkpoint(path) if is_zip else names_in(path)
    names = set(found) - {"argparse.Namespace"}
    kinds = {name: MappingPlaceholder if MAPPINGS.search(name) else Placeholder for name in names}
    return [(type("Placeholder", (kind,), {}), name) for name, kind in kinds.items()]


def names_in(path: Path) -> Iterator[str]:
    """For a file from before torch 1.6, which starts with four pickles. torch's own names win."""
    with path.open("rb") as file:
        for operation, argument, _ in chain(*(pickletools.genops(file) for _ in range(4))):
            if operation.name == "GLOBAL":
                yield str(argument).replace("__builtin__ ", "builtins ").replace(" ", ".")


def tensors_in(stored: object, prefix: str = "") -> dict[str, Tensor]:
    """Looks through sections such as `state_dict`."""
    if isinstance(stored, Mapping):
        return {
            name: tensor
            for key, value in stored.items()
            for name, tensor in tensors_in(value, f"{prefix}{key}.").items()
        }
    return {prefix.removesuffix("."): stored} if isinstance(stored, Tensor) else {}
