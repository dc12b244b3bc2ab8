"""An encoder with its tensors, and reading one from a checkpoint of ours."""

import posixpath
from dataclasses import dataclass, replace
from typing import Any

import safetensors.torch
from torch import Tensor, nn

from ssl_lib.config.architecture import Architecture
from ssl_lib.config.keys import nest
from ssl_lib.config.pixel_format import PixelFormat
from ssl_lib.config.settings import Depth
from ssl_lib.data.inputs.base import InputLayout
from ssl_lib.data.inputs.depth import DEPTH
from ssl_lib.data.inputs.rgb import RGB
from ssl_lib.errors import InputError, error_context, some
from ssl_lib.geometry.dpt_weights import commit_in
from ssl_lib.io import checkpoint
from ssl_lib.io.addresses import info
from ssl_lib.io.digests import digest_bytes
from ssl_lib.io.encoder_files import ALLOWED
from ssl_lib.io.hub import is_commit
from ssl_lib.io.storage import Folder
from ssl_lib.models.backbone import Backbone
from ssl_lib.models.model_configs import stored_architecture, with_architecture
from ssl_lib.pretrained.preprocessing import Preprocessing

MAX_BYTES = 10**10


@dataclass(frozen=True)
class StoredEncoder:
    path: str
    tensors: dict[str, Tensor]  # under the keys of the backbone's own library
    metadata: dict[str, Any]
    architecture: Architecture

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that it was trained with."""
        return self.metadata["settings"]

    @property
    def backbone(self) -> type[Backbone]:
        return self.architecture.load()

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing.in_metadata(self.metadata)

    @property
    def _stem(self) -> str:
        key = f"{self.backbone.stem}.weight"
        return self.backbone.stored_keys.get(key, key)

    @property
    def inputs(self) -> InputLayout:
        channels = self.tensors[self._stem].shape[1] if self.backbone.stem else RGB.channels
        layout = InputLayout.with_channels(channels, self.preprocessing.pixels)
        return layout.with_colour_statistics(self.backbone.normalization)

    @property
    def has_depth(self) -> bool:
        return DEPTH in self.inputs.inputs

    def depth(self, **changes: Any) -> Depth:
        """Its depth settings. A model on Hugging Face is pinned to the commit that it had."""
        settings = nest(self.settings)["depth"]
        if (revision := self.metadata.get("depth_revision")) and not self.dpt_was_a_folder:
            settings["model"] = f"{settings['model'].partition('@')[0]}@{commit_in(revision)}"
        return Depth(**settings | changes)

    @property
    def dpt_was_a_folder(self) -> bool:
        revision = self.metadata.get("depth_revision")
        return revision is not None and not is_commit(commit_in(revision))

    @property
    def digest(self) -> str:
        return digest_bytes(safetensors.torch.save(self.tensors))

    def without_depth(self) -> "StoredEncoder":
        """The same encoder with its depth set to 0, which then adds nothing in the stem."""
        if not self.has_depth:
            return self
        for_bands = self.tensors[self._stem][:, : self.inputs.bands].contiguous()
        return replace(self, tensors=self.tensors | {self._stem: for_bands})

    def reading(self, pixels: PixelFormat) -> "StoredEncoder":
        seen = replace(self.preprocessing, pixels=pixels)
        return replace(self, metadata=seen.as_metadata(self.metadata))

    def network(self) -> nn.Module:
        network = self.backbone.for_inference(self.inputs.channels)
        tensors = self.backbone.from_stored(self.tensors)
        shapes = [{(k, v.shape) for k, v in x.items()} for x in (tensors, network.state_dict())]
        if different := sorted({name for name, _ in shapes[0] ^ shapes[1]}):
            name = self.architecture.name
            raise InputError(f"{self.path} does not fit {name}, in {some(different, 3)}.")
        network.load_state_dict(tensors)
        return network


def read_checkpoint(address: str, architecture: Architecture | None = None) -> StoredEncoder:
    """`architecture` takes the place of the one that the checkpoint states."""
    if not address.lower().endswith(".safetensors") or info(address).size > MAX_BYTES:
        raise InputError(f"{address} is not a .safetensors file of at most 10 GB. {ALLOWED}")
    folder, name = posixpath.split(address)
    try:
        tensors, metadata = checkpoint.load(Folder(folder), name)
    except checkpoint.Damaged as error:
        raise InputError(f"{error} {ALLOWED}") from None
    if "model.backbone" not in metadata.get("settings", {}) or "history" in metadata:
        raise InputError(f"{address} holds a probe or a run's state, not an encoder. {ALLOWED}")
    metadata = with_architecture(metadata, architecture) if architecture else metadata
    architecture = architecture or stored_architecture(metadata, address)
    with error_context(f"{address} holds a {architecture.name}"):
        architecture.load()
    stored = StoredEncoder(address, tensors, metadata, architecture)
    if stored.backbone.stem and stored._stem not in tensors:
        raise InputError(f"{address} does not fit {architecture.name}, in {stored._stem}.")
    return stored
