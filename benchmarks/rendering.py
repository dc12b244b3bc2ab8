"""Seconds a view: our renderer, and a direct implementation of AdaMPI's, taking turns.

    python benchmarks/rendering.py

Both render RGB from the same dense random planes, so neither gains from empty ones.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import torch
from direct_renderer import render_directly
from torch import Tensor

from ssl_lib.device.precision import default_device
from ssl_lib.geometry.planes import Planes
from ssl_lib.geometry.render import render

CASES = (64, 256, 384), (64, 160, 160), (16, 160, 160)  # planes, height, width


def timed(work: Callable[[], Tensor]) -> tuple[float, Tensor]:
    """Seconds for each of the views that `work` returns."""
    started = time.perf_counter()
    views = work()
    views.sum().item()  # waits for a GPU
    return (time.perf_counter() - started) / len(views), views


def measure(shape: tuple[int, int, int], z: float, rounds: int, views: int) -> str:
    count, height, width = shape
    with default_device():
        layers, disparity = torch.rand(count, 4, height, width), torch.linspace(1, 0.01, count)
        moves, straight = (2 * torch.rand(views, 3) - 1) * torch.tensor([0.4, 0.4, z]), torch.eye(3)
    planes, parts = Planes(layers[None], disparity[None]), (layers[:, 1:], layers[:, :1], disparity)
    times = []
    for _ in range(rounds + 1):
        ours, made = timed(lambda: render(planes, moves[None])[0])
        direct, oracle = timed(
            lambda: torch.stack([render_directly(*parts, straight, t) for t in moves[:3]])
        )
        times.append((ours, direct, direct / ours))
    our_times, direct_times, ratios = zip(*times[1:], strict=True)  # the first round warms up
    error = (made[:3] - oracle).abs().max()
    return (
        f"{count} planes of {height} × {width}, z ± {z}: "
        f"{1e3 * statistics.median(our_times):.2f} ms against "
        f"{1e3 * statistics.median(direct_times):.2f} ms, {statistics.median(ratios):.1f} times as "
        f"fast ({min(ratios):.1f}–{max(ratios):.1f}); they differ by {error:.0e}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--views", type=int, default=50, help="of one image, as in the cache")
    options = parser.parse_args()
    print(f"{default_device()}, {torch.get_num_threads()} threads")
    for case in CASES:
        for reach in 0, 0.2:
            print(measure(case, reach, **vars(options)), flush=True)
