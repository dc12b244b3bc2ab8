"""The values that a swept key can take, and their distribution."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

MAX_LISTED = 10_000  # a range with more values than this is treated as continuous


def as_label(value: Any) -> Any:
    """A list as text, for Optuna and for tables, which hold only single values."""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | tuple) else value


@dataclass(frozen=True)
class Choice:
    values: Sequence[Any]
    probabilities: Sequence[float] | None = None

    @property
    def corner_values(self) -> Sequence[Any]:
        return self.values

    def draw(self, rng: np.random.Generator) -> Any:
        return self.values[rng.choice(len(self.values), p=self.probabilities)]

    def as_yaml(self) -> dict[str, Any]:
        weights = {"probabilities": list(self.probabilities)} if self.probabilities else {}
        return {"values": list(self.values), **weights}


@dataclass(frozen=True)
class Range:
    """X, or log X, is uniform between the bounds. A `step` gives round(X / step) · step."""

    low: float
    high: float
    log: bool = False
    step: float | None = None
    kind: type = float
    even_ends: bool = False  # whole numbers, the bounds as likely as those between

    def snap(self, value: float) -> Any:
        if self.step:
            value = float(f"{round(value / self.step) * self.step:.12g}")  # 0.3, not 0.30…04
        return self.kind(value)

    @property
    def corner_values(self) -> Sequence[Any]:
        return self.snap(self.low), self.snap(self.high)

    @property
    def values(self) -> Sequence[Any] | None:
        if self.step is None or (self.high - self.low) / self.step >= MAX_LISTED:
            return None
        first, last = round(self.low / self.step), round(self.high / self.step)
        return [self.snap(multiple * self.step) for multiple in range(first, last + 1)]

    def draw(self, rng: np.random.Generator) -> Any:
        if self.even_ends:
            return self.kind(rng.integers(int(self.low), int(self.high), endpoint=True))
        if self.log:
            value = math.exp(rng.uniform(math.log(self.low), math.log(self.high)))
            return self.snap(min(max(value, self.low), self.high))
        return self.snap(rng.uniform(self.low, self.high))

    def as_yaml(self) -> dict[str, Any]:
        bounds = {"min": self.low, "max": self.high}
        if self.even_ends:
            return {"distribution": "int_uniform", **bounds}
        name = "log_uniform_values" if self.log else "uniform"
        if self.step:
            return {"distribution": f"q_{name}", **bounds, "q": self.step}
        return {"distribution": name, **bounds}


Parameter = Choice | Range
