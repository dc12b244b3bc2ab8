"""Bayesian search: the recipe, then draws near it, then the most promising of many candidates.

The candidates are Optuna's TPE's suggestions and random draws, and a Gaussian process ranks them.
With several metrics, TPE alone looks for the Pareto front.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from sweep.records.trials import Record
from sweep.search.samplers.base import SearchState
from sweep.search.samplers.gaussian_process import standardised, upper_bounds
from sweep.search.samplers.grid import sample_grid
from sweep.search.samplers.random import sample_random
from sweep.search.samplers.tpe import suggestions
from sweep.space.space import Params, Space

EARLY_TRIALS, EARLY_DRAWS = 4, 4  # each of those trials is the nearest of so many draws
FROM_TPE, DRAWS = 2, 500  # candidates
# Each model sees this many of the best trials, and as many of the latest, which bounds its time.
FOR_THE_PROCESS, FOR_TPE = 100, 12
PULL, FEWEST_PARAMETERS = 36, 8  # towards the starts and the middle; it fades as trials come in


def sample_bayes(state: SearchState) -> Iterator[Params]:
    space, trials = state.space, len(state.records)
    yield from state.starts
    early = np.clip(state.expected_trials // 4, 3, 10) if state.metrics[1:] else EARLY_TRIALS
    if space.parameters and (trials < early or sum(map(has_score, state.records)) < 2):
        draws = [*islice(sample_random(state), EARLY_DRAWS)]
        yield from (draws[n] for n in np.argsort(remoteness(state, draws), kind="stable"))
    elif space.parameters:
        yield from suggestions(state) if state.metrics[1:] else most_promising(state)
    yield from sample_random(state)


def has_score(record: Record) -> bool:
    return bool(record.history) and record.status not in ("diverged", "failed")


def most_promising(state: SearchState) -> Iterator[Params]:
    """A trial that has no score, or none yet, counts as the worst, so others keep away from it."""
    space, records = state.space, state.records
    scores = np.array([x.score(state.metrics[0]) if has_score(x) else -np.inf for x in records])
    kept, few = (best_and_latest(scores, each) for each in (FOR_THE_PROCESS, FOR_TPE))

    rng = np.random.default_rng((space.strategy.seed, len(records)))
    candidates = [*islice(suggestions(replace(state, records=[records[n] for n in few])), FROM_TPE)]
    candidates += [*sample_grid(state)] or [space.draw(rng) for _ in range(DRAWS)]
    seen, owners = coordinates(space, [records[n].params for n in kept])
    points = coordinates(space, candidates)[0]
    promise = upper_bounds(seen, standardised(scores[kept]), points, owners)
    promise -= PULL * remoteness(state, candidates) / np.sqrt(len(records))
    return (candidates[n] for n in np.argsort(-promise, kind="stable"))


def best_and_latest(scores: np.ndarray, count: int) -> list[int]:
    return sorted({*np.argsort(-scores, kind="stable")[:count], *range(len(scores))[-count:]})


def coordinates(space: Space, points: list[Params]) -> tuple[np.ndarray, np.ndarray]:
    """A row for each point, and for each column the number of its parameter."""
    parts = [each.coordinates([x[name] for x in points]) for name, each in space.parameters.items()]
    return np.hstack(parts), np.repeat(range(len(parts)), [part.shape[1] for part in parts])


def remoteness(state: SearchState, points: list[Params]) -> np.ndarray:
    """The mean squared distance of the ordered values from a start's, or from the middle."""
    ordered = {name: each for name, each in state.space.parameters.items() if each.is_ordered}
    squares = np.zeros((len(points), 1 + len(state.starts)))
    for name, parameter in ordered.items():
        anchors = [0.5, *parameter.coordinates([start[name] for start in state.starts])[:, 0]]
        squares += (parameter.coordinates([point[name] for point in points]) - anchors) ** 2
    return squares.min(axis=1) / max(len(ordered), FEWEST_PARAMETERS)
