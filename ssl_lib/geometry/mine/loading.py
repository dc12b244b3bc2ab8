"""Loads the authors' `checkpoint.pth`, with the number of planes from its `params.yaml`."""

import posixpath
from pathlib import Path

import yaml

from ssl_lib.config.resolve import CHECKPOINTS
from ssl_lib.geometry.checkpoint_file import MAX_PLANES, CheckpointFile
from ssl_lib.geometry.mine.network import FARTHEST, NEAREST, Mine
from ssl_lib.io.addresses import is_file, read_file

PARAMS, PLANES = "params.yaml", "mpi.num_bins_coarse"
MAX_PARAMS_BYTES = 2**20
# The authors' defaults. A network that was trained with others would be run wrongly.
ASSUMED = {
    "mpi.disparity_start": NEAREST,
    "mpi.disparity_end": FARTHEST,
    "mpi.num_bins_fine": 0,
    "mpi.use_alpha": False,
    "mpi.fix_disparity": False,
}


def load_mine(path: str | Path, revision: str | None = None) -> Mine:
    """As the authors do, it ignores the tensors that inference does not use."""
    file = CheckpointFile(str(path), f"MINE's {CHECKPOINTS['mine']}")
    match file.load(revision):
        case {"backbone": dict(backbone), "decoder": dict(decoder)}:
            network = Mine(read_planes(file))
        case _:
            raise file.refusal("does not hold `backbone` and `decoder`")
    stored = {
        f"{part}.{str(name).removeprefix('module.')}": tensor
        for part, tensors in {"backbone": backbone, "decoder": decoder}.items()
        for name, tensor in tensors.items()
    }
    own = network.state_dict()
    counters = {name: each for name, each in own.items() if name.endswith("num_batches_tracked")}
    file.fill(network, {name: each for name, each in stored.items() if name in own} | counters)
    return network.eval()


def read_planes(file: CheckpointFile) -> int:
    path = posixpath.join(posixpath.dirname(file.path), PARAMS)
    if not is_file(path):
        raise file.refusal(f"has no {PARAMS} beside it, which alone says how many planes it has")
    try:
        params = yaml.safe_load(read_file(path, MAX_PARAMS_BYTES))
    except yaml.YAMLError:
        raise file.refusal(f"has a {PARAMS} that is not plain YAML") from None
    planes = params.get(PLANES) if isinstance(params, dict) else None
    if not (isinstance(planes, int) and 2 <= planes <= MAX_PLANES):
        raise file.refusal(f"has a {PARAMS} with no {PLANES} from 2 to {MAX_PLANES}")
    for name, value in ASSUMED.items():
        if params.get(name, value) != value:
            raise file.refusal(f"was trained with {name} {params[name]}, and only {value} will do")
    return planes
