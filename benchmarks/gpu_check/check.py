"""What a stage of `make gpu-check` is given: real sizes, or a rehearsal's tiny ones."""

import atexit
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from benchmarks.speed.bench import CORES, IMAGENETTE, Bench, enlarged
from benchmarks.speed.contestants import Lightly, Ours
from benchmarks.speed.turns import Entry, Turn, race

REHEARSED = {
    "data.image_size": 24,
    "data.crop_size": 16,
    "train.batch_size": 4,
    "ssl.options.hidden_dim": 32,
    "train.precision": "fp32",
}
_for_good = ExitStack()


class Unfinished(Exception):
    """Time has run out, and the next run will carry on."""


@dataclass
class Check:
    work: Path
    kit: Path
    code: str  # a digest of it
    deadline: float
    rehearse: bool

    def pick(self, real: Any, rehearsed: Any) -> Any:
        return rehearsed if self.rehearse else real

    @cached_property
    def bench(self) -> Bench:
        """On drawn scenes: a GPU's step takes as long whatever its images show."""
        return Bench(None, None, self.work, self.pick(3, 1), None)

    def ours(self, settings: dict[str, Any]) -> Ours:
        """A trial of the Imagenette recipe, on as many images as that has."""
        catalog = self.bench.cached(settings | self.pick({}, REHEARSED))
        dataset = enlarged(catalog.cached_dataset(), self.pick(IMAGENETTE, 300))
        return Ours(catalog.config, dataset, self.pick(32, 1), min(CORES, 4))

    def lightly(self, size: int) -> Lightly:
        """Tuned, with a worker for each core. Its turn is long, as they deliver in bursts."""
        shape = self.pick((size, 256, 2 * CORES), (40, 2, 1))
        return Lightly(self.bench.photos[0], *shape, tuned=True, workers=CORES)

    def race(self, contestants: dict[str, list[Entry]]) -> dict[str, list[float]]:
        if self.rehearse:
            contestants = {name: [*map(Simulating, each)] for name, each in contestants.items()}
        return race(contestants, self.bench.rounds, warm_up_together=True)


@dataclass(frozen=True)
class Simulating:
    entry: Callable[[], Turn]

    def __call__(self) -> Turn:
        simulated()
        return self.entry()


def simulated() -> None:
    """Gives this process the simulated GPU, unless it has a real one."""
    if not torch.cuda.is_available():
        from tests.support.simulated_gpu import simulated_gpu

        _for_good.enter_context(simulated_gpu())
        atexit.register(_for_good.close)
