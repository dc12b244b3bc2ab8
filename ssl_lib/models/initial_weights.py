"""`model.init`: existing weights for the backbone, under the backbone's own key names."""

import argparse
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor
from torch.nn.functional import pad

from ssl_lib.errors import InputError, some
from ssl_lib.io.addresses import local_path
from ssl_lib.io.hashes import hash_file
from ssl_lib.io.hub import hub_file
from ssl_lib.models.backbone import Backbone

HUB_FILE = "model.safetensors"
ONLINE = re.compile(r"(^|\.)(backbone|encoder_q|base_encoder)\.$")  # not a momentum copy


@dataclass(frozen=True)
class InitialWeights:
    name: str  # an absolute path or NAME@COMMIT, which mean the same in any process
    path: Path
    digest: str

    def load_into(self, backbone: Backbone) -> None:
        """Channels that the weights lack, such as depth, start at zero."""
        ours, stem = backbone.state_dict(), f"{backbone.stem}.weight"
        theirs = self._of_backbone(list(ours))
        lacking = ours[stem].shape[1] - theirs.get(stem, ours[stem]).shape[1]
        if lacking < 0:
            raise InputError(f"model.init: {self.name} has a depth channel; set depth.channel.")
        if lacking:
            theirs[stem] = pad(theirs[stem], (0, 0, 0, 0, 0, lacking))
        # Older files lack these counters, which nothing reads.
        theirs = {k: v for k, v in ours.items() if k.endswith("num_batches_tracked")} | theirs
        shapes = [{(k, v.shape) for k, v in each.items()} for each in (theirs, ours)]
        if different := sorted({name for name, _ in shapes[0] ^ shapes[1]}):
            raise InputError(
                f"model.init: {self.name} does not fit model.backbone. These are missing, left "
                f"over or of another shape: {some(different, 3)}."
            )
        backbone.load_state_dict(theirs)

    def _of_backbone(self, keys: list[str]) -> dict[str, Tensor]:
        """The file's tensors without their heads, and without any prefix such as `module.`."""
        tensors = self._tensors()
        # What comes before a key that is not the ending of another is a prefix. BN's statistics
        # serve best, since no optimiser keeps anything under their names.
        unique = [key for key in keys if sum(other.endswith(key) for other in keys) == 1]
        marker = next((key for key in unique if key.endswith("running_mean")), unique[0])
        prefixes = [name.removesuffix(marker) for name in tensors if name.endswith(marker)]
        if "backbone." in prefixes:  # as in last.safetensors, beside the optimiser's state
            prefixes = ["backbone."]
        if len(prefixes) > 1:
            prefixes = list(filter(ONLINE.search, prefixes)) or prefixes
        if len(prefixes) != 1:
            found = f"several networks ({some(prefixes)})" if prefixes else "no network"
            raise InputError(
                f"model.init: {self.name} holds {found} with the key names of model.backbone, "
                f"such as {marker}; it needs exactly one."
            )
        layers = tuple({prefixes[0] + key.partition(".")[0] for key in keys})
        return {k.removeprefix(prefixes[0]): v for k, v in tensors.items() if k.startswith(layers)}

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
    """Every tensor in a loaded checkpoint by its dotted name, through sections such as
    `state_dict`.
    """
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
