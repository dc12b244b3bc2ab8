"""Files from Hugging Face."""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from ssl_lib.errors import InputError
from ssl_lib.io.encoder_files import EXPORTED, PICKLED

CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"


def hub_file(model: str, file: str, setting: str) -> Path:
    """A file of `NAME` or `NAME@COMMIT`, in a local folder that is named for its commit."""
    from huggingface_hub import hf_hub_download

    name, _, revision = model.partition("@")
    try:
        return Path(hf_hub_download(name, file, revision=revision or None))
    except Exception as error:  # the hub's errors share no base class with its HTTP client's
        raise InputError(
            f"{setting}: {name} is not a file or folder, and Hugging Face did not provide its "
            f"{file}: {str(error).strip().splitlines()[0]}"
        ) from None


@cache
def hub_weights(model: str, setting: str) -> Path:
    """A model's weights, with whatever describes them in the same folder. No code is fetched."""
    try:
        path = hub_file(model, EXPORTED, setting)
    except InputError as error:
        try:
            path = hub_file(model, PICKLED, setting)
        except InputError:
            raise error from None
    pinned = f"{model.partition('@')[0]}@{path.parent.name}"
    with suppress(InputError):  # bare weights have neither, and their reader says what it lacks
        if '"model_type"' in hub_file(pinned, CONFIG, setting).read_text("utf-8"):
            hub_file(pinned, PREPROCESSOR, setting)
    return path


def is_hub_name(name: str) -> bool:
    of_a_file = name.lower().endswith((".safetensors", ".pt", ".pth", ".ckpt", ".bin", ".tar"))
    return not of_a_file and bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+(@.+)?", name))


def is_commit(revision: str) -> bool:
    """Whether a revision is a commit on the hub. Our digest of a folder's files never is."""
    return bool(re.fullmatch("[0-9a-f]{40}", revision))
