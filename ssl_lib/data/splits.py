"""Which images are trained on, which choose between trials, and which are kept for the test."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from ssl_lib.config.settings import Data
from ssl_lib.data.groups import check_groups_are_whole, hold_out_groups
from ssl_lib.data.items import HELD_OUT, Item
from ssl_lib.errors import InputError, some
from ssl_lib.io.digests import seeded_digest
from ssl_lib.io.progress import Progress


@dataclass
class Splits:
    """Every prefix of each split is stratified, and in `train` the labelled images come first."""

    train: list[Item]
    selection: list[Item]
    test: list[Item]
    classes: list[str]  # empty without labels
    copies: int  # images left out because the same bytes are held out
    notes: list[str] = field(default_factory=list)

    @property
    def for_final_figures(self) -> list[Item]:
        """The test split, or the selection split where the paper protocol leaves no test split."""
        return self.test or self.selection

    def images(self, with_test: bool = False) -> list[Item]:
        """The training and selection images, which are all that a search may see, and perhaps the
        test's.
        """
        return self.train + self.selection + (self.test if with_test else [])


def grouped(
    items: Iterable[Item], by: Callable[[Item], str | None]
) -> dict[str | None, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[by(item)].append(item)
    return groups


def stratified(items: Iterable[Item], rank: Callable[[Item], str]) -> list[Item]:
    """Shuffled by `rank`, with the classes interleaved in proportion to their sizes."""
    classes = grouped(items, lambda item: item.label)
    places = {label: evenly_spaced(len(members)) for label, members in classes.items()}
    shuffled = sorted(chain.from_iterable(classes.values()), key=rank)
    return sorted(shuffled, key=lambda item: next(places[item.label]))


def evenly_spaced(count: int) -> Iterator[float]:
    return (index / count for index in range(count))


def limited(items: list[Item], limit: int | None, seed: int) -> list[Item]:
    """At most `limit` from each of the source's own splits, chosen without reading any."""
    if limit is None:
        return items
    classes = len({item.label for item in items if item.split == "train"})
    if limit < classes:
        raise InputError(
            f"data.limit is {limit}, which is less than one for each of {classes} classes."
        )
    with Progress("Choosing", f"{limit:,} images of each split"):
        return [
            item
            for members in grouped(items, lambda item: item.split).values()
            for item in stratified(members, lambda item: seeded_digest(seed, item.name))[:limit]
        ]


def make_splits(items: list[Item], protocol: str, data: Data) -> Splits:
    """Splits by content and seed alone, so they do not change when files are renamed."""
    with Progress("Splitting", f"{len(items):,} images"):
        return splits_of(items, protocol, data)


def splits_of(items: list[Item], protocol: str, data: Data) -> Splits:
    def shuffled(members: Iterable[Item]) -> list[Item]:
        return stratified(members, lambda item: seeded_digest(data.seed, item.content))

    def hold_out(members: list[Item], *shares: float) -> list[list[Item]]:
        if any(item.group for item in members):
            return hold_out_groups(members, shares, data.seed)
        return hold_out_images(shuffled(members), shares)

    notes = []
    classes = sorted({item.label for item in items if item.split == "train" and item.label})
    if len(classes) == 1:
        notes.append(f"There is only one class, {classes[0]}, so the images count as unlabelled.")
    if len(classes) < 2:
        classes = []

    own: dict[str, list[Item]] = defaultdict(list)
    for item in items:
        if item.label or not classes:
            own[item.split].append(item)
        else:
            own["unscorable" if item.split in HELD_OUT else "unlabelled"].append(item)
    if own["unscorable"]:
        notes.append(
            f"Not used, as they are held out but have no label: "
            f"{some([item.name for item in own['unscorable']])}. "
            "To pretrain on them, name them in data.unlabelled."
        )
    unseen = sorted({item.label or "" for item in own["val"] + own["test"]} - set(classes))
    if classes and unseen:
        raise InputError(f"These classes are held out but have no training image: {some(unseen)}.")

    check_groups_are_whole({split: own[split] for split in ("train", *HELD_OUT)})
    held_out = [own[split] for split in HELD_OUT if own[split]]
    carved: list[Item] = []
    if len(held_out) == 2:
        selection, test = held_out
    elif protocol == "paper":
        if not held_out:
            raise InputError("eval.protocol: paper selects on val/ or test/, and there is neither.")
        selection, test = held_out[0], []
    elif held_out:
        test = held_out[0]
        (selection,) = hold_out(without(own["train"], test), data.selection_fraction)
        carved = selection
    else:
        selection, test = hold_out(own["train"], data.selection_fraction, data.test_fraction)
        carved = selection + test

    groups = {item.group for item in selection + test if item.group}
    if related := [item.name for item in own["unlabelled"] if item.group in groups]:
        notes.append(
            f"Not used, as they have no label and their group is held out: {some(related)}."
        )
        own["unlabelled"] = [item for item in own["unlabelled"] if item.group not in groups]

    offered = len(own["train"]) + len(own["unlabelled"]) + len(selection) - len(carved)
    train = shuffled(without(own["train"], selection + test))
    train += shuffled(without(own["unlabelled"], selection + test))
    selection = without(selection, test)
    if len(train) < 2 or not selection:
        raise InputError(
            f"Too few images: {len(train)} to train on and {len(selection)} to select on, "
            f"out of {len(items)}. Each class needs at least 3 that are not copies of one another."
        )
    if groups and (untrained := sorted(set(classes) - {item.label for item in train})):
        raise InputError(
            f"data.group_column: holding out whole groups leaves no training image of "
            f"{some(untrained)}. There are too few groups."
        )
    copies = offered - len(train) - len(selection)
    return Splits(train, shuffled(selection), shuffled(test), classes, copies, notes)


def without(items: list[Item], held_out: list[Item]) -> list[Item]:
    keys = {item.key for item in held_out}
    return [item for item in items if item.key not in keys]


def hold_out_images(items: list[Item], shares: Sequence[float]) -> list[list[Item]]:
    """These disjoint shares of each class: at least one image each, if one is left to train."""
    parts: list[list[Item]] = [[] for _ in shares]
    distinct = {item.key: item for item in items}.values()
    for members in grouped(distinct, lambda item: item.label).values():
        start, spare = 0, len(members) - len(shares)
        for place, share in enumerate(shares if spare > 0 else ()):
            size = max(1, round(round(len(members) * share, 6)))
            end = min(start + size, spare + place)
            parts[place] += members[start:end]
            start = end
    return parts
