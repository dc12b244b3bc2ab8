"""Holds out whole groups, such as patients, with each class as near its shares as that allows.

scikit-learn's grouped splitters make only folds of equal size, so they cannot give any two shares.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from ssl_lib.data.items import Item
from ssl_lib.errors import InputError, some

MOVES = 10_000  # few groups are arranged several times, until about this many have been placed
MAX_ATTEMPTS, MAX_PASSES = 200, 4

Counts = tuple[np.ndarray, np.ndarray]  # a group's classes, and its number of images in each


def hold_out_groups(items: list[Item], shares: Sequence[float], seed: int) -> list[list[Item]]:
    """A part for each share. An image that has no group is one by itself."""
    by_name = defaultdict(list)
    for item in items:
        by_name[item.group or "", "" if item.group else item.content].append(item)
    groups = [by_name[name] for name in sorted(by_name)]
    if len(groups) <= len(shares):
        raise InputError(
            f"data.group_column: {len(shares) + 1} splits need as many groups, and there are only "
            f"{len(groups)}: {some([name for name, _ in sorted(by_name)])}."
        )
    number = {label: n for n, label in enumerate(sorted({item.label or "" for item in items}))}
    tallies = (Counter(number[item.label or ""] for item in group) for group in groups)
    counts = [(np.array([*each]), np.array([*each.values()])) for each in tallies]
    totals = np.bincount([number[item.label or ""] for item in items])
    targets = np.outer([*shares, 1 - sum(shares)], totals)

    rng, attempts = np.random.default_rng(seed), min(MAX_ATTEMPTS, 1 + MOVES // len(groups))
    _, places = min((arranged(counts, targets, rng) for _ in range(attempts)), key=lambda x: x[0])
    return [
        [item for index in np.flatnonzero(places == part) for item in groups[index]]
        for part in range(len(shares))
    ]


def arranged(
    groups: list[Counts], targets: np.ndarray, rng: np.random.Generator
) -> tuple[tuple[int, float], np.ndarray]:
    """How bad an arrangement is, and each group's split in it. The last split is training.

    In a random order, each group moves to where the χ² distance from `targets` is least.
    """
    splits, order = len(targets), rng.permutation(len(groups))
    places, held = np.full(len(groups), splits - 1), np.zeros_like(targets)
    places[order[:splits]] = range(splits)
    for place, (classes, counts) in zip(places, groups, strict=True):
        held[place, classes] += counts
    sizes = np.bincount(places)
    for _ in range(MAX_PASSES):
        before = places.copy()
        for index in order:
            (classes, counts), place = groups[index], places[index]
            if sizes[place] > 1:  # no split is left empty
                held[place, classes] -= counts
                wanted = targets[:, classes]
                costs = ((2 * (held[:, classes] - wanted) + counts) * counts / wanted).sum(axis=1)
                places[index] = best = costs.argmin()
                held[best, classes] += counts
                sizes[place] -= 1
                sizes[best] += 1
        if np.array_equal(before, places):
            break
    return (int((held[-1] == 0).sum()), float(((held - targets) ** 2 / targets).sum())), places


def check_groups_are_whole(by_split: dict[str, list[Item]]) -> None:
    """The source's own splits are honoured, so they must not divide a group."""
    found: dict[str, list[str]] = defaultdict(list)
    for split, items in by_split.items():
        for group in {item.group for item in items if item.group}:
            found[group].append(split)
    if torn := [f"{name} ({' and '.join(x)})" for name, x in sorted(found.items()) if len(x) > 1]:
        raise InputError(
            f"data.group_column: the source's own splits divide these groups: {some(torn)}. "
            "Put each group in one split, or take away those splits so that new ones are made."
        )
