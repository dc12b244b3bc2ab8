"""The values that a swept key can take, and their distribution."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

MAX_LISTED = 10_000  # a range with more values than this is treated as continuous
UNORDERED = 0.4  # the coordinate of an unordered value, which sets two of them about half apart


def as_label(value: Any) -> Any:
    """A list as text, for Optuna and for tables, which hold only single values."""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | tuple) else value


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


@dataclass(frozen=True)
class Choice:
    values: Sequence[Any]
    probabilities: Sequence[float] | None = None

    @property
    def corner_values(self) -> Sequence[Any]:
        return self.values

    def draw(self, rng: np.random.Generator) -> Any:
        return self.values[rng.choice(len(self.values), p=self.probabilities)]

    @cached_property
    def is_ordered(self) -> bool:
        return len(self.values) > 1 and all(map(is_number, self.values))

    @cached_property
    def places(self) -> dict[Any, int]:
        """Each value's, by its label. Numbers are in their order."""
        values = sorted(self.values) if self.is_ordered else self.values
        return {as_label(value): place for place, value in enumerate(values)}

    @property
    def middle(self) -> Any:
        return sorted(self.values)[len(self.values) // 2] if self.is_ordered else self.values[0]

    def coordinates(self, values: Sequence[Any]) -> np.ndarray:
        """A row for each: one column from 0 to 1 for numbers, and else a column for each value."""
        places = np.array([self.places[as_label(value)] for value in values], int)
        if self.is_ordered:
            return places[:, None] / (len(self.values) - 1)
        return UNORDERED * np.eye(len(self.values))[places]

    def spans(self, value: Any) -> bool:
        if self.is_ordered and is_number(value):
            return min(self.values) <= value <= max(self.values)
        return as_label(value) in self.places

    def nearest(self, value: Any) -> Any:
        """To a value that it spans."""
        if self.is_ordered:
            return min(self.values, key=lambda own: abs(own - value))
        return self.values[self.places[as_label(value)]]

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
    is_ordered = True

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

    @property
    def middle(self) -> Any:
        middle = math.sqrt(self.low * self.high) if self.log else (self.low + self.high) / 2
        return self.snap(middle)

    def coordinates(self, values: Sequence[Any]) -> np.ndarray:
        places = np.clip([self.low, self.high, *values], self.low, self.high).astype(float)
        places = np.log(places) if self.log else places
        return (places[2:, None] - places[0]) / (places[1] - places[0] or 1)

    def spans(self, value: Any) -> bool:
        low, high = self.corner_values
        return is_number(value) and low <= value <= high

    def nearest(self, value: Any) -> Any:
        return self.snap(value)

    def as_yaml(self) -> dict[str, Any]:
        bounds = {"min": self.low, "max": self.high}
        if self.even_ends:
            return {"distribution": "int_uniform", **bounds}
        name = "log_uniform_values" if self.log else "uniform"
        if self.step:
            return {"distribution": f"q_{name}", **bounds, "q": self.step}
        return {"distribution": name, **bounds}


Parameter = Choice | Range


def includes(wider: Parameter, narrower: Parameter) -> bool:
    """Whether one can take every value that the other can."""
    if narrower.values is None:
        return wider.values is None and all(map(wider.spans, narrower.corner_values))
    return all(
        wider.spans(x) and as_label(wider.nearest(x)) == as_label(x) for x in narrower.values
    )
