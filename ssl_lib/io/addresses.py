"""Files by their address, which is a local path or `s3://BUCKET/KEY`."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from stat import S_ISDIR, S_ISREG

import pyarrow as pa
from pyarrow import fs

from ssl_lib.errors import InputError, StorageError
from ssl_lib.io.buckets import connection, is_denied
from ssl_lib.io.heartbeat import beat

S3 = "s3://"
FULL, AWAY = (errno.ENOSPC, errno.EDQUOT), (errno.EIO, errno.ESTALE, errno.ETIMEDOUT)

Stamp = tuple[int, ...]  # changes when its file does


def is_remote(address: object) -> bool:
    return str(address).startswith(S3)


def local_path(path: str | os.PathLike[str], role: str) -> Path:
    """The absolute form of a path that the user gave as `role`."""
    if "://" in str(path):
        raise InputError(f"{role}: {path} is an address; give a local or mounted path.")
    return Path(os.path.abspath(os.path.expanduser(path)))


def full_address(path: str | os.PathLike[str], role: str) -> str:
    """The form of a user's path or address that means the same in any process."""
    if "://" not in str(path):
        return str(local_path(path, role))
    if not re.match(r"s3://[\w.-]+(/|$)", str(path), re.IGNORECASE):
        raise InputError(f"{role}: {path} is not allowed. Give a path, or s3://BUCKET/FOLDER.")
    return S3 + "/".join(filter(None, str(path)[len(S3) :].split("/")))


def check_reachable(address: str, role: str) -> None:
    """Tries the bucket with few retries, so that a wrong name or key is reported at once."""
    try:
        is_missing = lacks_bucket(address)
    except (OSError, pa.ArrowInvalid) as error:
        advice = " Check this machine's AWS keys, and what they allow." * is_denied(error)
        raise InputError(f"{role}: {address} cannot be opened: {error}{advice}") from None
    if is_missing:
        raise InputError(f"{role}: there is no bucket called {bucket_of(address)}.")


def lacks_bucket(address: str) -> bool:
    bucket = bucket_of(address)
    filesystem = connection(bucket, attempts=3)
    try:
        return filesystem.get_file_info(bucket).type == fs.FileType.NotFound
    except OSError as error:
        if not is_denied(error):
            raise
    filesystem.get_file_info(address.removeprefix(S3))  # the credentials may reach only a prefix
    return False


def bucket_of(address: str) -> str:
    return address.removeprefix(S3).partition("/")[0]


@contextmanager
def located(address: str) -> Iterator[tuple[fs.FileSystem, str]]:
    """The file system, and the path within it."""
    beat()
    with storage_errors(address):
        if is_remote(address):
            yield connection(bucket_of(address)), address.removeprefix(S3)
        else:
            yield fs.LocalFileSystem(), address


@contextmanager
def storage_errors(address: object) -> Iterator[None]:
    """Raises `StorageError` for a fault of the whole storage, and leaves a single file's errors
    alone.
    """
    try:
        yield
    except StorageError:
        raise
    except OSError as error:
        if error.errno in FULL:
            raise StorageError(f"The disk is full, so {address} could not be written.") from None
        if error.errno in AWAY or "AWS Error" in str(error):
            raise StorageError(f"The storage failed at {address}: {error}") from None
        raise


def regular(path: str) -> str:
    """Refuses a pipe or a device, which would be waited on for ever."""
    mode = os.stat(path).st_mode
    if not (S_ISREG(mode) or S_ISDIR(mode)):
        raise OSError(errno.EINVAL, "not a regular file", path)
    return path


@contextmanager
def opened(address: str) -> Iterator[pa.NativeFile]:
    with located(address) as (filesystem, path):
        checked = path if is_remote(address) else regular(path)
        with filesystem.open_input_file(checked) as file:
            yield file


def read_file(address: str, size: int | None = None) -> bytes:
    """All of it, or its first `size` bytes."""
    with opened(address) if is_remote(address) else open(regular(address), "rb") as file:
        return file.read(size)


def info(address: str) -> fs.FileInfo:
    with located(address) as (filesystem, path):
        return filesystem.get_file_info(path)


def is_file(address: str) -> bool:
    return info(address).is_file if is_remote(address) else os.path.isfile(address)


def is_folder(address: str) -> bool:
    if is_remote(address):
        return info(address).type == fs.FileType.Directory
    return os.path.isdir(address)


def exists(address: str) -> bool:
    if is_remote(address):
        return info(address).type != fs.FileType.NotFound
    return os.path.exists(address)


def stamp(address: str) -> Stamp:
    if is_remote(address):
        return stamp_of(info(address))
    stat = os.stat(address)
    # ctime too, because `cp -p` and `rsync -t` put the modification time back.
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def stamp_of(remote: fs.FileInfo) -> Stamp:
    return remote.size, remote.mtime_ns
