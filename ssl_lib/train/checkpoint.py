"""Checkpoints are safetensors files with JSON in their header, so loading one runs no code."""

import json
from collections.abc import Mapping
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from ssl_lib.errors import InputError
from ssl_lib.storage import Folder

FORMAT = 1


def save(folder: Folder, name: str, tensors: Mapping[str, Tensor], facts: dict[str, Any]) -> None:
    # Copies, as a method may hold one module under two names, and safetensors refuses to share.
    layout = torch.contiguous_format
    plain = {k: v.detach().to("cpu", copy=True, memory_format=layout) for k, v in tensors.items()}
    # Not under `format`, which other loaders expect to name the framework.
    header = {"format": "pt", "ssl_sweep": json.dumps({"format": FORMAT, **facts})}
    folder.write(name, safetensors.torch.save(plain, header))


def load(folder: Folder, name: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    content = folder.read(name)
    try:
        tensors = safetensors.torch.load(content)
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        facts = json.loads(header["__metadata__"]["ssl_sweep"])
    except (SafetensorError, KeyError) as error:
        raise InputError(f"{folder.path_of(name)} is not a whole checkpoint: {error}") from None
    if facts["format"] > FORMAT:
        raise InputError(f"{folder.path_of(name)} is from a newer ssl-sweep; upgrade to read it.")
    return tensors, facts
