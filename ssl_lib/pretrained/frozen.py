"""Finds what an ENCODER names, and describes it so that any process can load it."""

import os
import posixpath
import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import torch

from ssl_lib.config.architecture import Architecture
from ssl_lib.config.pixel_format import PHOTOS, PixelFormat
from ssl_lib.config.settings import Config
from ssl_lib.data.inputs.rgb import RGB
from ssl_lib.device.seeding import seeded
from ssl_lib.errors import InputError, error_context
from ssl_lib.io.addresses import Stamp, full_address, info, is_file, stamp
from ssl_lib.io.checkpoint import read_metadata
from ssl_lib.io.digests import digest
from ssl_lib.io.encoder_files import ALLOWED, EXPORTED, PICKLED, encoder_file
from ssl_lib.io.hub import CONFIG, is_hub_name
from ssl_lib.io.storage import Folder
from ssl_lib.models.backbone import make_backbone
from ssl_lib.models.initial_weights import InitialWeights, find_initial_weights
from ssl_lib.models.model_configs import (
    config_beside,
    processor_beside,
    stated_architecture,
    stored_architecture,
    stored_form,
    timm_card,
    with_architecture,
)
from ssl_lib.pretrained.preprocessing import TIMM_KEYS, Preprocessing
from ssl_lib.pretrained.stored import StoredEncoder, read_checkpoint

MIN_SIZE, MAX_SIZE = 16, 2048


@dataclass(frozen=True)
class FrozenEncoder:
    """All of an encoder but its tensors, so it is small enough to send to a worker."""

    architecture: Architecture
    metadata: dict[str, Any]  # as in a checkpoint
    weights: str | None  # where they are, for any process; without any, `train.seed` draws them
    digest: str  # of the weights
    is_ours: bool = False  # whether they are a checkpoint of ours, which is read whole
    channels: int = RGB.channels

    @classmethod
    def at_start_of(cls, config: Config, weights: InitialWeights | None) -> Self:
        """A trial's backbone before any training, which sees images as it does, but no depth."""
        architecture, data, seed = config.model.architecture, config.data, config.train.seed
        seen = Preprocessing(data.image_size, data.crop_size, config.eval.crop_fraction)
        metadata = replace(seen, pixels=data.pixels).as_metadata(metadata_of(architecture, seed))
        name, key = (weights.name, weights.digest) if weights else (None, digest("untrained", seed))
        return cls(architecture, metadata, name, key, channels=data.pixels.channels)

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing.in_metadata(self.metadata)

    def seeing(self, preprocessing: Preprocessing) -> Self:
        return replace(self, metadata=preprocessing.as_metadata(self.metadata))

    @property
    def bands(self) -> int:
        return self.preprocessing.pixels.channels

    @property
    def has_depth(self) -> bool:
        return self.channels > self.bands

    def as_scored_on(self, pixels: PixelFormat) -> Self:
        """Unless it has a format of its own, it has seen the RGB of images in this one."""
        seen = self.preprocessing
        rgb = replace(pixels.in_rgb(), bits=8)
        return self.seeing(replace(seen, pixels=rgb)) if seen.pixels == PHOTOS != pixels else self

    def with_estimated_depth(self) -> Self:
        """As it embeds new images unaided: with DPT's depth if it learnt from that, or else 0."""
        has_dpt = self.metadata["settings"].get("depth.source") == "dpt"
        return self if has_dpt else replace(self, channels=self.bands)

    @property
    def name(self) -> str:
        """A download's or a checkpoint's ENCODER, in a form that means the same in any process."""
        return f"{self.weights}:{self.preprocessing.crop_size}px"

    @property
    def identity(self) -> dict[str, Any]:
        """All that its features depend on."""
        network = self.architecture.name.rpartition(":")[2], stored_form(self.architecture)
        seen = vars(self.preprocessing) | {"pixels": self.preprocessing.pixels.as_json()}
        of_images = {"preprocessing": seen, "channels": self.channels}
        return {"weights": self.digest, "network": digest(network), **of_images}

    def as_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "architecture"}

    @classmethod
    def from_json(cls, stored: dict[str, Any], address: str, backbone: str | None) -> Self:
        """`address` is where that was kept."""
        own = Architecture.named(backbone) if backbone else None
        metadata = with_architecture(stored["metadata"], own) if own else stored["metadata"]
        fields: dict[str, Any] = stored | {"metadata": metadata}
        return cls(own or stored_architecture(metadata, address), **fields)

    def read(self) -> StoredEncoder:
        if self.is_ours and self.weights:
            stored = read_checkpoint(self.weights, self.architecture)
            self._check_unchanged(stored.digest)
            stored = stored if self.has_depth else stored.without_depth()
            return replace(stored, metadata=self.metadata)
        with seeded(self.metadata["settings"]["train.seed"], torch.device("cpu")):
            backbone = make_backbone(self.architecture, self.channels, self.bands)
        if self.weights:
            weights = find_initial_weights(self.weights, "ENCODER")
            self._check_unchanged(weights.digest)
            weights.load_into(backbone, drop_depth=True)
        tensors = backbone.stored_state()
        return StoredEncoder(self.weights or "untrained", tensors, self.metadata, self.architecture)

    def _check_unchanged(self, found: str) -> None:
        if found != self.digest:
            raise InputError(f"{self.weights} has changed since the sweep found it.")


def read_encoder(name: str | os.PathLike[str], backbone: str | None = None) -> StoredEncoder:
    """`backbone` is the FILE.py:FUNCTION of an encoder whose backbone was the user's own."""
    return find_encoder(name, backbone).read()


def find_encoder(name: str | os.PathLike[str], backbone: str | None = None) -> FrozenEncoder:
    """An export, sweep or trial, or a model of timm's or transformers'. It may end in `:NNpx`."""
    name = os.fspath(name)
    if (sized := re.fullmatch(r"(.+):(\d+)px", name, re.IGNORECASE)) and not os.path.exists(name):
        return at_size(find_encoder(sized[1], backbone), int(sized[2]), name)
    if is_hub_name(name) and not os.path.exists(full_address(name, "ENCODER")):
        weights = find_initial_weights(name, "ENCODER")
        address = str(weights.path)
    else:
        address, weights = encoder_file(Folder.for_reading(name, "ENCODER")), None
    if not info(address).is_file:
        raise InputError(f"{address} does not exist. {ALLOWED}")
    if (weights or is_described(address)) and not read_metadata(address):
        with error_context(name):
            return of_download(weights or find_initial_weights(address, "ENCODER"))
    own = Architecture.named(backbone) if backbone else None
    return of_checkpoint(address, stamp(address), own)


def is_described(address: str) -> bool:
    """Whether weights lie beside their config, as timm and transformers save them."""
    config = posixpath.join(posixpath.dirname(address), CONFIG)
    return address.endswith((EXPORTED, PICKLED)) and is_file(config)


@cache
def of_checkpoint(address: str, when: Stamp, own: Architecture | None) -> FrozenEncoder:
    stored = read_checkpoint(address, own)
    described = stored.architecture, stored.metadata, address, stored.digest
    return FrozenEncoder(*described, is_ours=True, channels=stored.inputs.channels)


def of_download(weights: InitialWeights) -> FrozenEncoder:
    if not (architecture := stated_architecture(weights)):
        raise InputError("It has no config.json in timm's or transformers' format.")
    architecture.load()  # refuses what is no image encoder
    if architecture.library == "transformers":
        makers = {"transformers": processor_beside(weights.path)}
    else:
        card = timm_card(config_beside(weights.path))
        makers = {"timm": {key: card[key] for key in TIMM_KEYS if key in card}}
    metadata = Preprocessing.of_makers(makers).as_metadata(metadata_of(architecture, 0))
    return FrozenEncoder(architecture, metadata, weights.name, weights.digest)


def at_size(encoder: FrozenEncoder, side: int, name: str) -> FrozenEncoder:
    if side == encoder.preprocessing.crop_size:
        return encoder
    if not MIN_SIZE <= side <= MAX_SIZE:
        raise InputError(f"{name}: the size must be from {MIN_SIZE} to {MAX_SIZE} px.")
    if (nearest := encoder.architecture.load().nearest_size(side)) != side:
        raise InputError(f"{name}: it does not take {side} px. The nearest size is {nearest}px.")
    return encoder.seeing(encoder.preprocessing.at_size(side))


def metadata_of(architecture: Architecture, seed: int) -> dict[str, Any]:
    """As much of a checkpoint's as an encoder needs that no trial has trained."""
    settings = {"model.backbone": architecture.name, "depth.channel": False}
    seeds = {"data.seed": 0, "train.seed": seed}
    return {"settings": settings | seeds, "architecture": stored_form(architecture)}
