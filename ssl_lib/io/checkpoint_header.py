"""What a checkpoint's header says, which takes neither torch nor the rest of the file."""

import json
from typing import Any

from ssl_lib.io.addresses import opened

MAX_HEADER = 10**7  # bytes


def read_header(path: str) -> tuple[Any, int]:
    """The header, or None if there is none, and the number of bytes that follow it."""
    with opened(path) as file:
        length = int.from_bytes(file.read(8), "little")
        text, rest = file.read(min(length, MAX_HEADER)), file.size() - 8 - length
    try:
        return json.loads(text), rest
    except ValueError:
        return None, rest


def read_metadata(path: str) -> dict[str, Any] | None:
    """A checkpoint's metadata, or None for anyone else's file."""
    try:
        return json.loads(read_header(path)[0]["__metadata__"]["ssl_sweep"])
    except (ValueError, KeyError, TypeError):
        return None


def is_cut(path: str) -> bool:
    """Whether it ends before its tensors do. A changed byte shows only when it is loaded."""
    header, rest = read_header(path)
    try:
        ends = [each["data_offsets"][1] for name, each in header.items() if name != "__metadata__"]
    except (AttributeError, KeyError, TypeError):
        return True
    return rest < max(ends, default=0)
