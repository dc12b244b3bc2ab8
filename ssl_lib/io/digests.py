"""Content keys: short, stable names for bytes and for settings."""

import hashlib
import json

LENGTH = 32  # hexadecimal digits of SHA-256


def digest_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:LENGTH]


def digest(*values: object) -> str:
    """The key of any values that JSON can hold."""
    return digest_bytes(json.dumps(values, sort_keys=True).encode())
