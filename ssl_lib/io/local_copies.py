"""This machine's copies of weights in a bucket, since timm and transformers read only files."""

import os
import posixpath
import shutil
from collections.abc import Iterable
from pathlib import Path

import filelock

from ssl_lib.errors import StorageError
from ssl_lib.io.addresses import Stamp, opened, stamp, storage_errors
from ssl_lib.io.digests import digest
from ssl_lib.io.storage import Folder, own_cache

PART = 2**25  # bytes in one request


def copies_folder() -> Path:
    return Path(own_cache(), "weights")


def local_copy(folder: Folder, names: Iterable[str]) -> Path:
    """A local folder with these files of `folder`, which are downloaded unless they are unchanged.

    Of several processes on one machine, one downloads and the others wait.
    """
    if not folder.is_remote:
        return Path(folder.path)
    stamps = {address: stamp(address) for address in map(folder.path_of, names)}
    copy = copies_folder() / digest(stamps)
    with storage_errors(copy):
        copy.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(copy / ".lock"):
            for address, listed in stamps.items():
                if not (file := copy / posixpath.basename(address)).exists():
                    download(address, listed, file)
    return copy


def download(address: str, listed: Stamp, file: Path) -> None:
    partial = file.with_name(".download.partial")
    try:
        with opened(address) as source, partial.open("wb") as target:
            shutil.copyfileobj(source, target, PART)
            target.flush()
            os.fsync(target.fileno())
        if stamp(address) != listed:
            raise StorageError(f"{address} changed while it was being read; run the command again.")
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
