"""Checkpoints are safetensors files with JSON in their header, so loading one runs no code."""

import json
import zlib
from collections.abc import Mapping
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from ssl_lib.errors import InputError
from ssl_lib.io.checkpoint_header import read_metadata as read_metadata
from ssl_lib.io.storage import Damaged as Damaged
from ssl_lib.io.storage import Folder

FORMAT = 1
CAUSES = {FileNotFoundError: "it is missing", KeyError: "ssl-sweep did not write it"}


def save(
    folder: Folder, name: str, tensors: Mapping[str, Tensor], metadata: dict[str, Any]
) -> None:
    # Copies, as a method may hold one module under two names, and safetensors refuses to share.
    layout = torch.contiguous_format
    plain = {k: v.detach().to("cpu", copy=True, memory_format=layout) for k, v in tensors.items()}
    # Not under `format`, which other loaders expect to name the framework.
    text = json.dumps({"format": FORMAT, **metadata})
    header = {"format": "pt", "ssl_sweep": text, "crc32": checksum(plain, text)}
    folder.write(name, safetensors.torch.save(plain, header))


def load(folder: Folder, name: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        content = folder.read(name)
        tensors = safetensors.torch.load(content)
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])["__metadata__"]
        metadata = json.loads(header["ssl_sweep"])
        if "crc32" in header and header["crc32"] != checksum(tensors, header["ssl_sweep"]):
            raise ValueError("its checksum does not match")
    except (SafetensorError, KeyError, ValueError, FileNotFoundError) as error:
        cause = CAUSES.get(type(error), error)
        raise Damaged(f"{folder.path_of(name)} is not a whole checkpoint: {cause}.") from None
    if metadata["format"] > FORMAT:
        raise InputError(f"{folder.path_of(name)} is from a newer ssl-sweep; upgrade to read it.")
    return tensors, metadata


def checksum(tensors: Mapping[str, Tensor], metadata: str) -> str:
    """safetensors notices a cut file, but not a changed byte."""
    total = zlib.crc32(metadata.encode())
    for name in sorted(tensors):
        content = tensors[name].reshape(-1).view(torch.uint8).numpy()
        total = zlib.crc32(content.data, zlib.crc32(name.encode(), total))
    return f"{total:08x}"
