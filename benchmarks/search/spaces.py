"""A task's table as a search space, in which only its rows can be tried."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.stats import rankdata

from benchmarks.search.tables import Task
from sweep.search.samplers.bayes import coordinates
from sweep.space.parameters import Choice, Parameter, Range, is_number
from sweep.space.space import Params, Space
from sweep.space.strategy import Strategy

MOST_LISTED = 40  # a column with more numbers is a range
ROW = "row"  # beside the settings, a trial's parameters have its place in the table


@dataclass(frozen=True)
class TableSpace(Space):
    rows: list[Params] = field(default_factory=list)
    tried: set[str] = field(default_factory=set)

    @cached_property
    def grid(self) -> dict[str, Params]:
        return {row[ROW]: row for row in self.rows}

    @cached_property
    def _points(self) -> np.ndarray:
        return coordinates(self, self.rows)[0]

    def draw(self, rng: np.random.Generator) -> Params:
        left = [row for row in self.rows if row[ROW] not in self.tried]
        return left[rng.integers(len(left))]

    def nearest(self, settings: Any) -> Params:
        """The untried row that is most like a suggestion."""
        if ROW in settings:
            return settings
        point = coordinates(self, [super().nearest(settings)])[0]
        squares = np.sum((self._points - point) ** 2, axis=1)
        squares[[*map(int, self.tried)]] = np.inf
        return self.rows[squares.argmin()]


def space_of(task: Task, strategy: Strategy) -> TableSpace:
    """A range is searched by its values' ranks, which undoes whatever scale they were drawn on."""
    parameters: dict[str, Parameter] = {}
    rows: list[Params] = [{ROW: str(number)} for number in range(len(task.rows))]
    for name in task.rows[0]:
        column = [row[name] for row in task.rows]
        are_numbers = all(map(is_number, column))
        if are_numbers and len({*column}) > MOST_LISTED:
            parameters[name], column = Range(0, 1), (rankdata(column) / len(column)).tolist()
        else:
            column = column if are_numbers else [*map(str, column)]
            parameters[name] = Choice(sorted({*column}))
        for row, value in zip(rows, column, strict=True):
            row[name] = value
    return TableSpace(strategy, {}, parameters, {}, rows=rows)
