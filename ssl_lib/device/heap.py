"""Stops glibc from returning freed memory, which a CPU would page in again at every step."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_MAX, NEVER = -1, -4, -1

# Tune trains in a thread, and other threads' malloc arenas would ignore the settings below.
ONE_ARENA = {"MALLOC_ARENA_MAX": "1"}


def keep_freed_memory(device_type: str) -> None:
    """Returns what is free now, and keeps what is freed later. It does nothing beside a GPU.

    The change cannot be undone, so only the product's own processes call this.
    """
    if device_type == "cpu" and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.malloc_trim(0)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, NEVER)
