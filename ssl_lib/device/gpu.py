"""Checks that torch can use this machine's NVIDIA GPU, and limits a process's memory on it."""

import ctypes
import os

import torch

from ssl_lib.errors import DriverError

NO_DEVICE, STUB_LIBRARY = 100, 34  # among cuInit's results
CONTEXT_BYTES = 0.75e9  # that CUDA, cuDNN and cuBLAS take in each process, outside torch's count


def check_driver() -> None:
    """Refuses a machine whose GPU this build of torch should use and cannot.

    torch only warns of that, and the work would fall to the CPUs at a hundredth of the speed.
    """
    build = torch.version.cuda
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if build is None or is_hidden or torch.cuda.is_available() or not (driver := nvidia_driver()):
        return
    status, supported = driver
    version = f"{supported // 1000}.{supported % 1000 // 10}"
    if supported // 1000 < int(build.partition(".")[0]):
        cause = f"Its NVIDIA driver supports CUDA up to {version}, which is too old"
        remedy = (
            f"Update the driver to one for CUDA {build}, or install a build of torch for CUDA "
            f"{version} or older, as pytorch.org explains."
        )
    else:
        cause = f"Its NVIDIA driver, for CUDA {version}, does not start (CUDA error {status})"
        remedy = "See what nvidia-smi says; after a driver's update, the machine must be restarted."
    raise DriverError(
        f"torch {torch.__version__}, built for CUDA {build}, cannot use this machine's GPU. "
        f"{cause}. {remedy} To use its CPUs instead, set CUDA_VISIBLE_DEVICES to the empty string."
    )


def nvidia_driver() -> tuple[int, int] | None:
    """The result of `cuInit` and the driver's CUDA version, as in 12040.

    None if there is no GPU.
    """
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    status, version = library.cuInit(0), ctypes.c_int()
    library.cuDriverGetVersion(ctypes.byref(version))
    return None if status in (NO_DEVICE, STUB_LIBRARY) else (status, version.value)


def limit_memory(share: float) -> None:
    """Holds this process to its share of the current GPU, so that it cannot starve a neighbour."""
    total = torch.cuda.get_device_properties().total_memory
    fraction = max(share - CONTEXT_BYTES / total, share / 2) if share < 1 else 1.0
    torch.cuda.set_per_process_memory_fraction(fraction)


def free_memory(device: torch.device) -> float:
    """The bytes that this process may still take."""
    free, total = torch.cuda.mem_get_info(device)
    allowed = total * torch.cuda.get_per_process_memory_fraction(device.index)
    return min(free, allowed - torch.cuda.memory_reserved(device))
