"""Files from Hugging Face."""

import re
from pathlib import Path

from ssl_lib.errors import InputError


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


def is_commit(revision: str) -> bool:
    """Whether a revision is a commit on the hub. Our digest of a folder's files never is."""
    return bool(re.fullmatch("[0-9a-f]{40}", revision))
