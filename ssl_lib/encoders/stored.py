"""An encoder's file: a trial's `best.safetensors`, or an export's `model.safetensors`."""

import os
import posixpath
from dataclasses import dataclass, replace
from typing import Any

import safetensors.torch
import torchvision
from pyarrow.fs import FileType
from torch import Tensor, nn

from ssl_lib.config.keys import nest
from ssl_lib.config.settings import Depth
from ssl_lib.errors import InputError
from ssl_lib.io.addresses import info
from ssl_lib.io.digests import LENGTH, digest_bytes
from ssl_lib.io.storage import Folder
from ssl_lib.train import checkpoint
from ssl_lib.train.history import BEST

EXPORTED, STEM = "model.safetensors", "conv1.weight"
MAX_BYTES = 10**9
ALLOWED = f"Give an export's, a sweep's or a trial's folder, or its {EXPORTED} or {BEST}."


@dataclass(frozen=True)
class StoredEncoder:
    path: str
    tensors: dict[str, Tensor]
    metadata: dict[str, Any]

    @property
    def settings(self) -> dict[str, Any]:
        """Those that it was trained with."""
        return self.metadata["settings"]

    @property
    def channels(self) -> int:
        return self.tensors[STEM].shape[1]

    @property
    def depth(self) -> Depth:
        """With a model on Hugging Face held to the commit that it was trained with."""
        given = nest(self.settings)["depth"]
        if (revision := self.metadata.get("depth_revision")) and not self.dpt_was_a_folder:
            given["model"] = f"{given['model'].partition('@')[0]}@{revision}"
        return Depth(**given)

    @property
    def dpt_was_a_folder(self) -> bool:
        """Then its revision is a digest of ours, which is shorter than a commit."""
        return len(self.metadata.get("depth_revision") or "") == LENGTH

    @property
    def digest(self) -> str:
        return digest_bytes(safetensors.torch.save(self.tensors))

    def without_depth(self) -> "StoredEncoder":
        """The stem has no bias and pads with zeros, so this is the encoder with depth set to 0."""
        return replace(self, tensors=self.tensors | {STEM: self.tensors[STEM][:, :3].contiguous()})

    def resnet(self) -> tuple[nn.Module, int]:
        """torchvision's own, without its classifier, and the width of its features."""
        resnet = torchvision.models.get_model(self.settings["model.backbone"])
        width, resnet.fc = resnet.fc.in_features, nn.Identity()
        resnet.conv1 = nn.Conv2d(self.channels, 64, 7, stride=2, padding=3, bias=False)
        resnet.load_state_dict(self.tensors)
        return resnet, width


def read_encoder(path: str | os.PathLike[str]) -> StoredEncoder:
    address = file_meant(Folder.for_reading(path, "ENCODER"))
    if not (found := info(address)).is_file:
        raise InputError(f"{address} does not exist. {ALLOWED}")
    if not address.lower().endswith(".safetensors") or found.size > MAX_BYTES:
        raise InputError(f"{address} is not a .safetensors file of at most 1 GB. {ALLOWED}")
    folder, name = posixpath.split(address)
    try:
        tensors, metadata = checkpoint.load(Folder(folder), name)
    except checkpoint.Damaged as error:
        raise InputError(f"{error} {ALLOWED}") from None
    if STEM not in tensors:
        raise InputError(f"{address} holds a probe or a run's state, not an encoder. {ALLOWED}")
    return StoredEncoder(address, tensors, metadata)


def file_meant(place: Folder) -> str:
    if info(place.path).type != FileType.Directory:
        return place.path
    for name in EXPORTED, BEST:
        if place.has(name):
            return place.path_of(name)
    if not (place.has("summary.json") and place.has("space.yaml")):
        raise InputError(f"{place} holds no encoder. {ALLOWED}")
    if not (best := place.read_json("summary.json")["best"]):
        raise InputError(f"{place} has no finished trial. `ssl-sweep run` carries on.")
    return (place / "trials" / best["trial"]).path_of(BEST)
