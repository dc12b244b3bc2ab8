"""The errors that callers handle, and the pieces of their messages."""

import difflib
import re
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

CONTROL_CODES = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class InputError(ValueError):
    """A setting, file or folder is wrong. The message names the cause."""


class DriverError(InputError):
    """torch cannot use a machine's GPU, so other work there would fail as well."""


class StorageError(OSError):
    """A disk is full or the storage does not answer, so other work would fail as well."""


class LostShard(FileNotFoundError):
    """A cache lacks rows that it had, so they must be computed again."""


class WorkerLost(Exception):
    """Another process of the same trial has died."""


class Diverged(Exception):
    """The loss is not finite, or the embeddings have collapsed. The message says which."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that suggests the known name closest to a wrong one, if any is close."""
    known = list(known)
    same_ending = [each for each in known if each.endswith(f".{name.rpartition('.')[2]}")]
    close = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.7) or same_ending
    return f" Did you mean {close[0]}?" if close else ""


def some(examples: Sequence[str], shown: int = 5) -> str:
    """The first few of a list, and how many more there are."""
    more = f" and {len(examples) - shown} more" if len(examples) > shown else ""
    return printable(", ".join(examples[:shown])) + more


def printable(text: str) -> str:
    """With control codes spelled out, so that a file's name cannot steer a terminal."""
    return CONTROL_CODES.sub(lambda code: code[0].encode("unicode_escape").decode(), text)


def as_utf8(text: str) -> str:
    """With the bytes of a file's name that are not UTF-8 spelled out, so that it can be stored."""
    return text.encode(errors="backslashreplace").decode()


def describe_error(error: BaseException) -> str:
    """The last lines of its traceback."""
    if isinstance(error, SystemExit):
        return as_utf8(f"its code called sys.exit({error.code!r})")
    return as_utf8("".join(traceback.format_exception_only(error)).strip())


@contextmanager
def error_context(source: object) -> Iterator[None]:
    """Puts the file or the option that is at fault in front of an `InputError`'s message."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
