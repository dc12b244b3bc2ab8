"""The device to compute on, and the number format that is fastest there."""

import logging
from functools import cache

import torch

from ssl_lib.device.gpu import check_driver
from ssl_lib.errors import DriverError

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}


def default_device() -> torch.device:
    warn_of_driver()
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@cache
def warn_of_driver() -> None:
    try:
        check_driver()
    except DriverError as error:
        logging.getLogger(__name__).warning("Using the CPUs. %s", error)


def choose_precision(setting: str, device: torch.device) -> str:
    if setting != "auto":
        return setting
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    # Without the instructions for it, bf16 is emulated and slower than float32.
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"


def autocast(device: torch.device, precision: str) -> torch.autocast:
    enabled = precision != "fp32"
    return torch.autocast(device.type, DTYPES[precision] if enabled else None, enabled)
