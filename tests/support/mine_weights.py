"""Synthetic MINE weights: the ones that the reference values were computed with."""

import numpy as np
import torch
import yaml

from ssl_lib.geometry.mine.network import Mine
from tests.support.adampi_weights import uniform_and_vector


def synthetic(key, shape):
    u, vector = uniform_and_vector(key, shape)
    if vector is not None:
        return vector
    gain = 1 if key.startswith("backbone.") else 1.25
    return torch.tensor(u * gain * np.sqrt(3 / u[0].size), dtype=torch.float32)


def write_checkpoint(folder, planes, shapes=None):
    """As the authors' training saves it. Without their `shapes`, it has those of our network."""
    if not shapes:
        with torch.device("meta"):
            shapes = {key: each.shape for key, each in Mine(planes).state_dict().items()}
    stored = {"backbone": {}, "decoder": {}, "optimizer": {"state": {}, "param_groups": []}}
    for key, shape in shapes.items():
        part, _, name = key.partition(".")
        stored[part][f"module.{name}"] = synthetic(key, tuple(shape))
    folder.mkdir(exist_ok=True)
    torch.save(stored, folder / "checkpoint.pth")
    params = {"mpi.num_bins_coarse": planes, "mpi.disparity_end": 0.001, "data.img_h": 256}
    (folder / "params.yaml").write_text(yaml.safe_dump(params))
    return folder / "checkpoint.pth"
