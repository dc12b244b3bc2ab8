"""`model.init`: existing ResNet weights, with torchvision's or timm's names for them."""

import argparse
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from ssl_lib.errors import InputError, some
from ssl_lib.io.addresses import local_path
from ssl_lib.io.hashes import hash_file
from ssl_lib.io.hub import hub_file

HUB_FILE = "model.safetensors"
LANDMARK = "layer1.0.bn1.running_mean"  # every ResNet has one; what precedes it is a prefix
ONLINE = re.compile(r"(^|\.)(backbone|encoder_q|base_encoder)\.$")  # beside a momentum copy
OF_BACKBONE = re.compile(r"(conv1|bn1|layer\d)\.")


@dataclass(frozen=True)
class InitialWeights:
    name: str  # an absolute path or NAME@COMMIT, which mean the same in any process
    path: Path
    digest: str

    def load_into(self, backbone: nn.Module) -> None:
        """A depth channel that the weights lack starts at zero."""
        theirs, ours = self._resnet(), backbone.state_dict()
        stem, channels = theirs.get("conv1.weight"), ours["conv1.weight"].shape[1]
        if stem is not None and (stem.shape[1], channels) == (3, 4):
            theirs["conv1.weight"] = torch.cat([stem, torch.zeros_like(stem[:, :1])], dim=1)
        elif stem is not None and (stem.shape[1], channels) == (4, 3):
            raise InputError(f"model.init: {self.name} has a depth channel; set depth.channel.")
        # Older files lack these counters, which nothing reads.
        theirs = {k: v for k, v in ours.items() if k.endswith("num_batches_tracked")} | theirs
        shapes = [{(k, v.shape) for k, v in each.items()} for each in (theirs, ours)]
        if different := sorted({name for name, _ in shapes[0] ^ shapes[1]}):
            raise InputError(
                f"model.init: {self.name} does not fit model.backbone. These are missing, left "
                f"over or of another shape: {some(different, 3)}."
            )
        backbone.load_state_dict(theirs)

    def _resnet(self) -> dict[str, Tensor]:
        tensors = self._tensors()
        prefixes = [name.removesuffix(LANDMARK) for name in tensors if name.endswith(LANDMARK)]
        if len(prefixes) > 1:
            prefixes = list(filter(ONLINE.search, prefixes)) or prefixes
        if len(prefixes) != 1:
            found = f"several ResNets ({some(prefixes)})" if prefixes else "no ResNet"
            raise InputError(
                f"model.init: {self.name} holds {found} with torchvision's or timm's key names; "
                "it needs exactly one."
            )
        inner = {
            k.removeprefix(prefixes[0]): v for k, v in tensors.items() if k.startswith(prefixes[0])
        }
        return {name: tensor for name, tensor in inner.items() if OF_BACKBONE.match(name)}

    def _tensors(self) -> dict[str, Tensor]:
        try:
            with torch.serialization.safe_globals([argparse.Namespace]):  # a script's arguments
                if self.path.suffix.lower() == ".safetensors":
                    return safetensors.torch.load_file(self.path)
                return tensors_in(torch.load(self.path, "cpu", weights_only=True))
        except Exception:  # a broken pickle can raise anything
            raise InputError(
                f"model.init: {self.name} is damaged, or is neither a .safetensors file nor one "
                "that torch can load without running code."
            ) from None


def tensors_in(stored: object, prefix: str = "") -> dict[str, Tensor]:
    """By dotted name, through sections such as `state_dict`."""
    if isinstance(stored, Mapping):
        return {
            name: tensor
            for key, value in stored.items()
            for name, tensor in tensors_in(value, f"{prefix}{key}.").items()
        }
    return {prefix.removesuffix("."): stored} if isinstance(stored, Tensor) else {}


def find_initial_weights(init: str) -> InitialWeights:
    path = local_path(init, "model.init")
    name = str(path)
    if os.path.isdir(path):
        path /= HUB_FILE
    elif not os.path.exists(path) and is_hub_name(init):
        path = hub_file(init, HUB_FILE, "model.init")
        name = f"{init.partition('@')[0]}@{path.parent.name}"
    try:
        return InitialWeights(name, path, hash_file(str(path)))
    except OSError as error:
        raise InputError(f"model.init: {path}: {error.strerror}.") from None


def is_hub_name(init: str) -> bool:
    of_a_file = init.lower().endswith((".safetensors", ".pt", ".pth", ".ckpt", ".bin", ".tar"))
    return not of_a_file and bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+(@.+)?", init))
