"""Loads the authors' checkpoint files, strictly."""

from pathlib import Path

from ssl_lib.config.resolve import CHECKPOINTS
from ssl_lib.geometry.adampi.network import AdaMpi
from ssl_lib.geometry.checkpoint_file import MAX_PLANES, CheckpointFile


def load_adampi(path: str | Path, revision: str | None = None) -> AdaMpi:
    file = CheckpointFile(str(path), f"AdaMPI's {CHECKPOINTS['adampi']}")
    match file.load(revision):
        case {"num_planes": int(planes), "weight": dict(weights)} if 2 <= planes <= MAX_PLANES:
            network = AdaMpi(planes)
        case _:
            raise file.refusal(f"does not hold `weight`, and `num_planes` from 2 to {MAX_PLANES}")
    file.fill(network, weights)
    return network.eval()
