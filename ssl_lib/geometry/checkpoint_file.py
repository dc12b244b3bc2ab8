"""Reads a view synthesiser's checkpoint, without running any code in it, and checks its tensors."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from ssl_lib.errors import InputError, StorageError, some
from ssl_lib.io.addresses import read_file
from ssl_lib.io.digests import digest_bytes

MAX_PLANES = 256


@dataclass(frozen=True)
class CheckpointFile:
    path: str
    expected: str  # what it should be, for the messages

    def refusal(self, problem: str) -> InputError:
        return InputError(f"views.checkpoint: {self.path} {problem}. It should be {self.expected}.")

    def load(self, revision: str | None) -> Any:
        """`revision` is the hash under which its planes will be cached."""
        try:
            content = read_file(self.path)
        except StorageError:
            raise
        except OSError as error:
            raise InputError(f"views.checkpoint: {self.path}: {error.strerror}.") from None
        if revision not in (None, digest_bytes(content)):
            raise OSError(
                f"{self.path} changed while views were being cached; run the command again."
            )
        try:
            return torch.load(io.BytesIO(content), "cpu", weights_only=True)
        except Exception:  # a broken pickle can raise anything
            raise self.refusal("is damaged, or torch cannot load it without running code") from None

    def fill(self, network: nn.Module, weights: Mapping[str, Any]) -> None:
        shapes = [
            {(str(name), getattr(tensor, "shape", None)) for name, tensor in each.items()}
            for each in (weights, network.state_dict())
        ]
        if different := sorted({name for name, _ in shapes[0] ^ shapes[1]}):
            raise self.refusal(
                f"has tensors missing, left over or of another shape: {some(different, 3)}"
            )
        if broken := [name for name, tensor in weights.items() if not tensor.isfinite().all()]:
            raise self.refusal(f"has values that are not finite in {some(broken, 3)}")
        network.load_state_dict(weights)
