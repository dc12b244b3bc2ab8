"""Which DPT `depth.model` means, and how it is to be used, found without loading it."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from ssl_lib.errors import InputError
from ssl_lib.io.addresses import is_folder, is_remote, read_file
from ssl_lib.io.digests import digest
from ssl_lib.io.hashes import Hashes, hash_file
from ssl_lib.io.hub import CONFIG, PREPROCESSOR, hub_file
from ssl_lib.io.local_copies import local_copy
from ssl_lib.io.storage import Folder

WEIGHT_SUFFIXES = (".safetensors", ".bin")
SIZE_STEP = 32  # `depth.input_size` is a multiple of this
# A DPT's config does not say what it predicts. This is how a Depth Anything's does.
OUTPUT, IS_DISTANCE = "depth_estimation_type", {"relative": False, "metric": True}
KNOWN_OUTPUT = re.compile(r"Intel/dpt-|facebook/dpt-dinov2-", re.IGNORECASE)
# Up to version 0.2.0, every DPT was used as MiDaS's are. This ends the revision of one that is used
# otherwise, so that the maps and the encoders of those versions are told apart.
CORRECTED = "+2"


@dataclass(frozen=True)
class DptUsage:
    """What a DPT takes and gives. The defaults are those of MiDaS's, such as DPT-Large."""

    white: float = 255  # what the pixels are divided by
    is_normalized: bool = True
    resize_multiple: int = 1  # of the input's side
    pad_multiple: int = 1
    gives_distance: bool = False  # or else disparity

    @classmethod
    def of(cls, processor: dict[str, Any], gives_distance: bool) -> Self:
        """`processor` holds the settings of transformers' `DPTImageProcessor`."""

        def multiple(is_on: bool, of: int | None) -> int:
            return of if is_on and of and SIZE_STEP % of else 1

        factor = processor.get("rescale_factor", 1 / 255)
        return cls(
            round(1 / factor, 3) if processor.get("do_rescale", True) else 1,
            bool(processor.get("do_normalize", True)),
            multiple(processor.get("do_resize", True), processor.get("ensure_multiple_of")),
            multiple(processor.get("do_pad", False), processor.get("size_divisor")),
            gives_distance,
        )


@dataclass(frozen=True)
class DptWeights:
    name: str  # on Hugging Face, or a folder's full address
    commit: str  # there, or the hash of the folder's files
    files: tuple[str, ...] = ()  # the folder's
    usage: DptUsage = DptUsage()
    note: str = ""  # on what has been assumed

    @property
    def revision(self) -> str:
        """All that its maps depend on, apart from their size."""
        return self.commit + CORRECTED * (self.usage != DptUsage())

    def uncorrected(self) -> Self:
        return replace(self, usage=DptUsage())

    def location(self) -> dict[str, Any]:
        """The arguments with which transformers finds it on this machine."""
        if not self.files:
            return {"pretrained_model_name_or_path": self.name, "revision": self.commit}
        return {"pretrained_model_name_or_path": local_copy(Folder(self.name), self.files)}


def commit_in(revision: str) -> str:
    return revision.removesuffix(CORRECTED)


def find_weights(model: str, hashes: Hashes | None = None) -> DptWeights:
    folder = Folder.for_reading(model, "depth.model")
    if is_folder(folder.path):
        weights = in_folder(folder, hashes)
    elif is_remote(folder):
        raise InputError(f"depth.model: {folder} is not a folder.")
    else:
        cached = hub_file(commit_in(model), CONFIG, "depth.model").parent
        weights, folder = DptWeights(model.partition("@")[0], cached.name), Folder(str(cached))

    config = read_config(folder, CONFIG, model)
    if (kind := config.get("model_type")) != "dpt":
        raise InputError(f"depth.model: {model} is a {kind} model, not a DPT.")
    if not weights.files:
        hub_file(f"{weights.name}@{weights.commit}", PREPROCESSOR, "depth.model")
    gives_distance, note = output_of(config, weights.name)
    try:
        usage = DptUsage.of(read_config(folder, PREPROCESSOR, model), gives_distance)
    except (TypeError, ZeroDivisionError) as error:
        raise damaged(PREPROCESSOR, model, error) from None
    return replace(weights, usage=usage, note=note)


def in_folder(folder: Folder, hashes: Hashes | None) -> DptWeights:
    names = sorted(x for x in folder.entries() if Path(x).suffix in (".json", *WEIGHT_SUFFIXES))
    has_weights = any(name.endswith(WEIGHT_SUFFIXES) for name in names)
    if not (has_weights and {CONFIG, PREPROCESSOR} <= {*names}):
        raise InputError(f"depth.model: {folder} needs {CONFIG}, {PREPROCESSOR} and weights.")
    if hashes:
        keys = [hashes.of(folder.path_of(name)) for name in names]
    else:
        here = local_copy(folder, names)
        keys = [hash_file(str(here / name)) for name in names]
    return DptWeights(folder.path, digest(keys), tuple(names))


def output_of(config: dict[str, Any], name: str) -> tuple[bool, str]:
    """Whether it predicts distance, and a note if that is only an assumption."""
    if (stated := config.get(OUTPUT)) is not None:
        if str(stated) not in IS_DISTANCE:
            raise InputError(f"depth.model: the {OUTPUT} of {name} must be relative or metric.")
        return IS_DISTANCE[stated], ""
    is_dinov2 = (config.get("backbone_config") or {}).get("model_type") == "dinov2"
    if KNOWN_OUTPUT.match(name):
        return is_dinov2, ""
    output, like = ("distance", "DINOv2's") if is_dinov2 else ("disparity", "MiDaS's")
    return is_dinov2, (
        f"depth.model: {name} does not say what it predicts, so that is taken for {output}, as "
        f'with {like}. To say it, set "{OUTPUT}" in its {CONFIG}, to "metric" for distance or '
        '"relative" for disparity.'
    )


def read_config(folder: Folder, name: str, model: str) -> dict[str, Any]:
    try:
        return dict(json.loads(read_file(folder.path_of(name))))
    except (ValueError, TypeError) as error:
        raise damaged(name, model, error) from None


def damaged(name: str, model: str, error: Exception) -> InputError:
    return InputError(f"depth.model: the {name} of {model} is damaged: {error}.")
