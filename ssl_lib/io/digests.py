"""Content keys: short, stable names for bytes and for settings."""

import hashlib
import json
from collections.abc import Sequence
from json.encoder import encode_basestring_ascii

LENGTH = 32  # hexadecimal digits of SHA-256
ROWS_AT_ONCE = 4096


def digest_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:LENGTH]


def digest(*values: object) -> str:
    """The key of any values that JSON can hold."""
    return digest_bytes(json.dumps(values, sort_keys=True).encode())


def digest_of_rows(rows: Sequence[object], *more: object) -> str:
    """`digest(rows, *more)`, without holding the text of a whole data set's rows."""
    digested = hashlib.sha256(b"[[")
    for start in range(0, len(rows), ROWS_AT_ONCE):
        text = json.dumps(rows[start : start + ROWS_AT_ONCE], sort_keys=True)[1:-1]
        digested.update(f", {text}".encode() if start else text.encode())
    digested.update(json.dumps([[], *more], sort_keys=True).removeprefix("[[").encode())
    return digested.hexdigest()[:LENGTH]


def seeded_digest(seed: int, text: str) -> str:
    """`digest(seed, text)`, several times as fast, for shuffling a whole data set."""
    return digest_bytes(f"[{seed}, {encode_basestring_ascii(text)}]".encode())
