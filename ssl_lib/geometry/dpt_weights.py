"""Which DPT weights `depth.model` means, found without loading them."""

import json
import os
from dataclasses import dataclass

from ssl_lib.errors import InputError
from ssl_lib.io.addresses import local_path
from ssl_lib.io.digests import digest
from ssl_lib.io.hashes import Hashes, hash_file
from ssl_lib.io.hub import hub_file

WEIGHT_SUFFIXES = (".safetensors", ".bin")


@dataclass(frozen=True)
class DptWeights:
    name: str  # on Hugging Face, or a folder's absolute path
    revision: str  # the commit there, or the hash of the folder's files


def find_weights(model: str, hashes: Hashes | None = None) -> DptWeights:
    folder = local_path(model, "depth.model")
    if os.path.isdir(folder):
        files = sorted(f for f in folder.iterdir() if f.suffix in (".json", *WEIGHT_SUFFIXES))
        names = {file.name for file in files}
        has_weights = any(name.endswith(WEIGHT_SUFFIXES) for name in names)
        if not (has_weights and {"config.json", "preprocessor_config.json"} <= names):
            raise InputError(
                f"depth.model: {folder} needs config.json, preprocessor_config.json and weights."
            )
        key = hashes.of if hashes else hash_file
        weights = DptWeights(str(folder), digest([key(str(file)) for file in files]))
    else:
        folder = hub_file(model, "config.json", "depth.model").parent
        weights = DptWeights(model.partition("@")[0], folder.name)

    try:
        kind = json.loads((folder / "config.json").read_bytes()).get("model_type")
    except ValueError as error:
        raise InputError(f"depth.model: the config.json of {model} is damaged: {error}.") from None
    if kind != "dpt":
        raise InputError(f"depth.model: {model} is a {kind} model, not a DPT.")
    return weights
