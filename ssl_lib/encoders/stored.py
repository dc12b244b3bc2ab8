"""An encoder's file: a trial's `best.safetensors`, or an export's `model.safetensors`."""

import os
import posixpath
from dataclasses import dataclass, replace
from typing import Any

import safetensors.torch
from pyarrow.fs import FileType
from torch import Tensor, nn

from ssl_lib.config.keys import nest
from ssl_lib.config.settings import Depth
from ssl_lib.data.inputs.base import InputLayout
from ssl_lib.data.inputs.depth import DEPTH
from ssl_lib.errors import InputError
from ssl_lib.io.addresses import info
from ssl_lib.io.digests import digest_bytes
from ssl_lib.io.hub import is_commit
from ssl_lib.io.storage import Folder
from ssl_lib.models.backbone import Backbone, input_layout
from ssl_lib.registry import BACKBONES
from ssl_lib.train import checkpoint
from ssl_lib.train.history import BEST

EXPORTED = "model.safetensors"
MAX_BYTES = 10**9
ALLOWED = f"Give an export's, a sweep's or a trial's folder, or its {EXPORTED} or {BEST}."


@dataclass(frozen=True)
class StoredEncoder:
    path: str
    tensors: dict[str, Tensor]
    metadata: dict[str, Any]

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that it was trained with."""
        return self.metadata["settings"]

    @property
    def backbone(self) -> type[Backbone]:
        return BACKBONES[self.settings["model.backbone"]]

    @property
    def inputs(self) -> InputLayout:
        channels = self.tensors[f"{self.backbone.stem}.weight"].shape[1]
        return input_layout(self.settings["model.backbone"], InputLayout.with_channels(channels))

    @property
    def has_depth(self) -> bool:
        return DEPTH in self.inputs.inputs

    def depth(self, **changes: Any) -> Depth:
        """Its depth settings. A model on Hugging Face is pinned to the commit that it had."""
        settings = nest(self.settings)["depth"]
        if (revision := self.metadata.get("depth_revision")) and not self.dpt_was_a_folder:
            settings["model"] = f"{settings['model'].partition('@')[0]}@{revision}"
        return Depth(**settings | changes)

    @property
    def dpt_was_a_folder(self) -> bool:
        revision = self.metadata.get("depth_revision")
        return revision is not None and not is_commit(revision)

    @property
    def digest(self) -> str:
        return digest_bytes(safetensors.torch.save(self.tensors))

    def without_depth(self) -> "StoredEncoder":
        """The same encoder with its depth set to 0, which then adds nothing in the stem."""
        stem = f"{self.backbone.stem}.weight"
        for_colour = self.tensors[stem][:, : self.inputs.colour_channels].contiguous()
        return replace(self, tensors=self.tensors | {stem: for_colour})

    def network(self) -> nn.Module:
        network = self.backbone.for_inference(self.inputs.channels)
        network.load_state_dict(self.tensors)
        return network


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
    backbone = metadata.get("settings", {}).get("model.backbone")
    if backbone and backbone not in BACKBONES:
        raise InputError(f"{address} holds a {backbone}, which this ssl-sweep does not know.")
    if not backbone or f"{BACKBONES[backbone].stem}.weight" not in tensors:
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
