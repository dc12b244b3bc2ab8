"""Reads the authors' checkpoint files, strictly and without running any code in them."""

import io
from pathlib import Path

import torch

from ssl_lib.errors import InputError, StorageError, some
from ssl_lib.geometry.adampi.network import AdaMpi
from ssl_lib.io.addresses import read_file
from ssl_lib.io.digests import digest_bytes

MAX_PLANES = 256


def load_adampi(path: str | Path, revision: str | None = None) -> AdaMpi:
    """`revision` is the hash under which its planes will be cached."""

    def refusal(problem: str) -> InputError:
        return InputError(
            f"views.checkpoint: {path} {problem}. It should be AdaMPI's adampi_32p.pth or "
            "adampi_64p.pth."
        )

    try:
        content = read_file(str(path))
    except StorageError:
        raise
    except OSError as error:
        raise InputError(f"views.checkpoint: {path}: {error.strerror}.") from None
    if revision not in (None, digest_bytes(content)):
        raise OSError(f"{path} changed while views were being cached; run the command again.")
    try:
        stored = torch.load(io.BytesIO(content), "cpu", weights_only=True)
    except Exception:  # a broken pickle can raise anything
        raise refusal("is damaged, or torch cannot load it without running code") from None
    match stored:
        case {"num_planes": int(planes), "weight": dict(weights)} if 2 <= planes <= MAX_PLANES:
            network = AdaMpi(planes)
        case _:
            raise refusal(f"does not hold `weight`, and `num_planes` from 2 to {MAX_PLANES}")

    shapes = [
        {(str(name), getattr(tensor, "shape", None)) for name, tensor in each.items()}
        for each in (weights, network.state_dict())
    ]
    if different := sorted({name for name, _ in shapes[0] ^ shapes[1]}):
        raise refusal(f"has tensors missing, left over or of another shape: {some(different, 3)}")
    if broken := [name for name, tensor in weights.items() if not tensor.isfinite().all()]:
        raise refusal(f"has values that are not finite in {some(broken, 3)}")
    network.load_state_dict(weights)
    return network.eval()
