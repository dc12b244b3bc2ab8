"""The connection to a bucket, whose credentials may reach only a prefix of it."""

import errno
import os
import posixpath
import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar

import pyarrow as pa
from pyarrow import fs

ATTEMPTS = 13  # the pauses double from 25 ms, so a request outlasts an outage of 100 seconds

Result = TypeVar("Result")


class Bucket(fs.S3FileSystem):
    """S3 refuses a missing key with 403, and not 404, unless one may list the whole bucket.

    So after a refusal, a listing decides whether the key is there.
    """

    def get_file_info(self, path: str | fs.FileSelector) -> Any:
        try:
            return super().get_file_info(path)
        except OSError as error:
            if isinstance(path, str) and is_denied(error) and (listed := self._listed(path)):
                return listed
            raise

    def open_input_file(self, path: str) -> pa.NativeFile:
        return self._if_there(super().open_input_file, path)

    def delete_file(self, path: str) -> None:
        self._if_there(super().delete_file, path)

    def move(self, path: str, to: str) -> None:
        self._if_there(partial(super().move, dest=to), path)

    def _if_there(self, operation: Callable[[str], Result], path: str) -> Result:
        try:
            return operation(path)
        except OSError as error:
            if not (is_denied(error) and (listed := self._listed(path))):
                raise
        if not listed.is_file:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        return operation(path)  # it has been written meanwhile, or else it really is forbidden

    def _listed(self, path: str) -> fs.FileInfo | None:
        """None if the credentials do not reach it."""
        if (inside := self._entries(path)) is None:
            return None
        if inside:
            return fs.FileInfo(path, fs.FileType.Directory)
        beside = self._entries(posixpath.dirname(path)) if "/" in path else None
        missing = fs.FileInfo(path, fs.FileType.NotFound)
        return next((each for each in beside or () if each.path == path), missing)

    def _entries(self, folder: str) -> list[fs.FileInfo] | None:
        try:
            return super().get_file_info(fs.FileSelector(folder, allow_not_found=True))
        except OSError as error:
            if is_denied(error):
                return None
            raise


def is_denied(error: Exception) -> bool:
    return "AWS Error ACCESS_DENIED" in str(error)


@cache
def connection(bucket: str, attempts: int = ATTEMPTS) -> Bucket:
    """Each process connects with AWS's usual variables and files, so no key is ever sent to a
    worker.
    """
    endpoint = first_set("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
    connect = partial(
        Bucket,
        endpoint_override=endpoint,
        retry_strategy=fs.AwsDefaultS3RetryStrategy(attempts),
        request_timeout=60,
    )
    if not (region := first_set("AWS_REGION", "AWS_DEFAULT_REGION")):
        return connect(region=None if endpoint else fs.resolve_s3_region(bucket))
    named = connect(region=region)
    try:
        named.get_file_info(bucket)
    except OSError as error:  # any other fault is reported by the request that needs the bucket
        if elsewhere := re.search(r"the bucket is located in '([\w-]+)'", str(error)):
            return connect(region=elsewhere[1])
    return named


def first_set(*variables: str) -> str | None:
    return next(filter(None, map(os.environ.get, variables)), None)
