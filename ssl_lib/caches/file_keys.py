"""The content keys of files that a setting names beside the images, such as depth maps."""

from collections.abc import Sequence

from ssl_lib.data.files import ImageFile
from ssl_lib.errors import InputError
from ssl_lib.io.hashes import Hashes


def keys_of(files: Sequence[ImageFile], hashes: Hashes, setting: str) -> dict[str, str]:
    """By their paths."""
    keys = dict(zip((file.path for file in files), hashes.of_all(files), strict=True))
    for path, key in keys.items():
        if isinstance(key, OSError):
            raise InputError(f"{setting}: {path}: {key.strerror or key}.")
    return keys
