"""Content keys: short, stable names for bytes and for settings."""

import hashlib
import json
from json.encoder import encode_basestring_ascii

LENGTH = 32  # hexadecimal digits of SHA-256


def digest_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:LENGTH]


def digest(*values: object) -> str:
    """The key of any values that JSON can hold."""
    return digest_bytes(json.dumps(values, sort_keys=True).encode())


def seeded_digest(seed: int, text: str) -> str:
    """`digest(seed, text)`, several times as fast, for shuffling a whole data set."""
    return digest_bytes(f"[{seed}, {encode_basestring_ascii(text)}]".encode())
