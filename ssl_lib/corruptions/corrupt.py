"""Any corruption by its name, with draws that depend on the picture and that name alone."""

import zlib
from collections.abc import Iterable
from types import ModuleType

import numpy as np

from ssl_lib.config.corruptions import BENCHMARK_OF
from ssl_lib.corruptions import three_d, video
from ssl_lib.corruptions.original import Original
from ssl_lib.errors import InputError

TAKE_A_SEED = ("impulse_noise", "glass_blur")  # the others draw from NumPy's global generator


def corrupt(original: Original, name: str, severity: int) -> np.ndarray:
    """(S, S, 3) uint8."""
    rng = np.random.default_rng((original.seed, zlib.crc32(name.encode())))
    if BENCHMARK_OF[name] == "c":
        return of_imagenet_c(original.rgb, name, severity, int(rng.integers(2**31)))
    if hasattr(video, name):
        return getattr(video, name)(original, severity, rng)
    colour = getattr(three_d, name)(original, severity, rng)
    return (colour.clamp(0, 1) * 255).round().byte().permute(1, 2, 0).numpy()


def of_imagenet_c(rgb: np.ndarray, name: str, severity: int, seed: int) -> np.ndarray:
    """Hendrycks and Dietterich, 2019, arXiv:1903.12261."""
    state = np.random.get_state()
    np.random.seed(seed)
    try:
        return library().corrupt(
            rgb, severity, name, **({"seed": seed} if name in TAKE_A_SEED else {})
        )
    finally:
        np.random.set_state(state)


def check_available(names: Iterable[str]) -> None:
    if any(BENCHMARK_OF[name] == "c" for name in names):
        library()


def library() -> ModuleType:
    try:
        import imagecorruptions
    except ImportError as error:  # it asks for the OpenCV with windows, which needs libGL
        raise InputError(
            f"ImageNet-C's corruptions cannot be made here: {error}. They serve eval.corruptions "
            "and robust_knn_top1. On a machine without a desktop, run: "
            "pip install --force-reinstall --no-deps opencv-python-headless"
        ) from None
    return imagecorruptions
