"""Synthetic AdaMPI weights: the ones that the reference values were computed with."""

import zlib

import numpy as np
import torch

from ssl_lib.geometry.adampi.network import AdaMpi

GAINS = {
    "dpn.": 1,
    "encoder.": 1,
    "dpn.context_encoder.": 1.5,
    "fmn.": 1.5,
    "decoder.": 1.5,
    "dpn.to_disp.": 0.1,
    "fmn.conv9.": -3,
    "decoder.convs.": 2,
}


def uniform_and_vector(key, shape):
    """A tensor's draws and, unless it is a convolution's or a matrix, its values."""
    if key.endswith("num_batches_tracked"):
        return None, torch.tensor(0)
    u = np.random.RandomState(zlib.crc32(key.encode())).uniform(-1, 1, shape)
    if key.endswith("running_var"):
        values = 1 + 0.5 * u
    elif key.endswith(("running_mean", "bias")):
        values = 0.1 * u
    elif len(shape) == 1:
        values = 1 + 0.25 * u
    else:
        return u, None
    return u, torch.tensor(values, dtype=torch.float32)


def synthetic(key, shape):
    u, vector = uniform_and_vector(key, shape)
    if vector is not None:
        return vector
    values = u * GAINS[max(filter(key.startswith, GAINS), key=len)] * np.sqrt(3 / u[0].size)
    if shape[1] == 5:
        values[:, 4] *= 4
    if "d-i-s-p" in key and key.endswith(".conv2d.weight"):
        values[3] *= -10
    return torch.tensor(values, dtype=torch.float32)


def write_checkpoint(path, planes, shapes=None):
    """In the authors' format. Without their list of `shapes`, it has those of our network."""
    shapes = shapes or {key: each.shape for key, each in AdaMpi(planes).state_dict().items()}
    weights = {key: synthetic(key, tuple(shape)) for key, shape in shapes.items()}
    torch.save({"num_planes": planes, "weight": weights}, path)
    return path
