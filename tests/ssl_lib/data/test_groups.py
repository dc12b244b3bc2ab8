"""Whole groups are held out, in the user's shares, and leaks between the splits are found."""

from collections import Counter

import numpy as np
import pytest
from PIL import ImageEnhance
from sklearn.model_selection import StratifiedGroupKFold

from ssl_lib import InputError
from ssl_lib.caches.leaks import across_splits, under_two_labels
from ssl_lib.config.settings import Data
from ssl_lib.data.items import Item
from ssl_lib.data.near_copies import SIDE, near_copies
from ssl_lib.data.splits import make_splits
from tests.support.samples import cached, catalog_of, encoded, photo, write


def patients(seed, count=60):
    """Of unequal sizes, and mostly of one of four unequal classes each."""
    rng, items = np.random.default_rng(seed), []
    for group in range(count):
        usual = rng.choice(4, p=[0.5, 0.25, 0.15, 0.1])
        for _ in range(rng.integers(1, 30)):
            label, name = str(usual if rng.random() < 0.7 else rng.integers(4)), str(len(items))
            items.append(Item(name, "train", label, None, name, f"p{group}"))
    return items


def parts_of(items, **settings):
    splits = make_splits(items, "strict", Data(**settings))
    return splits.train, splits.selection, splits.test


def imbalance(part, items, share):
    held, every = (Counter(item.label for item in each) for each in (part, items))
    return sum((held[name] - share * total) ** 2 / total for name, total in every.items())


@pytest.mark.parametrize("seed", range(4))
def test_no_group_is_divided_and_the_classes_are_as_balanced_as_scikit_learns(seed):
    items = patients(seed)
    parts = parts_of(items)
    groups = [{item.group for item in part} for part in parts]
    assert sum(map(len, parts)) == len(items) and sum(map(len, groups)) == 60

    labels, owners = [x.label for x in items], [x.group for x in items]
    folds = StratifiedGroupKFold(10).split(items, labels, owners)
    theirs = np.mean([imbalance([items[at] for at in fold], items, 0.1) for _, fold in folds])
    assert max(imbalance(part, items, 0.1) for part in parts[1:]) <= theirs


def test_the_shares_and_the_seed_are_honoured_and_the_order_of_files_is_not():
    items, shares = patients(0), {"selection_fraction": 0.15, "test_fraction": 0.3}
    parts = parts_of(items, **shares)
    assert [len(part) / len(items) for part in parts] == pytest.approx([0.55, 0.15, 0.3], abs=0.01)
    assert parts == parts_of(items[::-1], **shares) != parts_of(items, seed=1, **shares)

    alone = [Item(str(n), "train", "ab"[n % 2], None, str(n)) for n in range(200)]
    assert [*map(len, parts_of(alone, **shares))] == [110, 30, 60]


def item(number, split, label, group):
    return Item(str(number), split, label, None, str(number), group)


def test_unlabelled_images_of_a_held_out_group_are_not_pretrained_on():
    labelled = [item(n, "train", "ab"[n % 2], f"p{n // 2}") for n in range(20)]
    train, *_ = parts_of(labelled + [item(20 + n, "train", None, f"p{n}") for n in range(10)])
    assert len(train) == 24 and len({each.group for each in train}) == 8


@pytest.mark.parametrize(
    ("split_of", "group_of", "message"),
    [
        (
            lambda n: "test" if n > 16 else "train",
            lambda n: n // 2,
            r"groups: 8 \(train and test\)",
        ),
        (lambda n: "train", lambda n: n // 10, "3 splits need as many groups"),
        (lambda n: "train", lambda n: n % 2 and 1 + n // 10, "leaves no training image of"),
    ],
)
def test_groups_that_cannot_be_kept_apart_are_refused(split_of, group_of, message):
    with pytest.raises(InputError, match=message):
        parts_of([item(n, split_of(n), "ab"[n % 2], str(group_of(n))) for n in range(20)])


@pytest.mark.parametrize("make", [catalog_of, cached])
def test_near_copies_and_images_under_two_labels_are_found(make, photos, cache):
    original = photo("train/cat/3")
    altered = ImageEnhance.Brightness(original.resize((60, 45))).enhance(0.8)
    write(photos / "val/cat/again.jpg", encoded(altered, "JPEG", quality=70))
    write(photos / "train/dog/same.png", (photos / "train/cat/7.png").read_bytes())
    catalog = make(photos, cache)
    pair = ["val/cat/again.jpg", "train/cat/3.png"]
    assert across_splits(catalog) == {"count": 1, "examples": [pair]}
    pair = ["train/cat/7.png (cat)", "train/dog/same.png (dog)"]
    assert under_two_labels(catalog) == {"count": 1, "examples": [pair]}


def test_near_copies_are_found_among_many_images_that_share_a_frame():
    rng = np.random.default_rng(0)
    frame = rng.integers(0, 200, SIDE**2)
    originals = frame + rng.integers(0, 30, (30_000, SIDE**2))
    copies = originals[:200] + rng.integers(0, 2, (200, SIDE**2))
    thumbnails = np.concatenate([originals, copies, np.zeros((9, SIDE**2))]).astype(np.uint8)
    splits = np.concatenate([np.arange(30_000) % 2, np.full(200, 2), np.arange(9) % 3])
    assert near_copies(thumbnails, splits) == {30_000 + n: n for n in range(200)}
