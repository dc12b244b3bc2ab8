"""Image folders: `[SPLIT/][CLASS/]…/image`."""

import os
from collections.abc import Mapping
from dataclasses import replace

from ssl_lib.data.files import Parts, as_text
from ssl_lib.data.items import HELD_OUT, SPLIT_NAMES, Item, Listing, Origin, split_named_in
from ssl_lib.errors import InputError, some

MOST_SPLITS = 4  # with more top folders than this, names such as `bullet_train` are classes
Files = Mapping[Parts, Origin]


def image_item(parts: Parts, origin: Origin, split: str, label: str | None) -> Item:
    return Item(as_text("/".join(parts)), split, label and as_text(label), origin)


def list_unlabelled(images: Files) -> Listing:
    return Listing([image_item(*each, "unlabelled", None) for each in images.items()])


def list_folder(root: str, images: Files, has_splits: bool = True) -> Listing:
    """Without `has_splits` a table will give the splits, so no layout is refused."""
    if has_splits:
        splits = split_folders(root, images)
    else:
        splits = {parts[0]: "train" for parts in images if parts[0].lower() in SPLIT_NAMES}
    if has_splits and not splits:
        check_no_splits_are_overlooked(root, images)
    listing = Listing(has_splits=bool(splits))
    for parts, origin in images.items():
        if len(parts) > 1 and parts[0] in splits:
            split, inside = splits[parts[0]], parts[1:]
        elif not (splits and has_splits):
            split, inside = "train", parts
        else:
            listing.left_out.append(as_text("/".join(parts)))
            continue
        label = inside[0] if len(inside) > 1 else None
        if split == "unlabelled" or (label and SPLIT_NAMES.get(label.lower()) == "unlabelled"):
            label = None
        listing.items.append(image_item(parts, origin, split, label))
    listing.items = without_false_classes(listing.items)
    return listing


def without_false_classes(items: list[Item]) -> list[Item]:
    """A held-out folder such as Tiny ImageNet's `test/images` is no class."""
    labels = {x: {item.label for item in items if item.split == x} for x in ("train", *HELD_OUT)}
    plain = [x for x in HELD_OUT if labels[x] == {"images"} and "images" not in labels["train"]]
    return [replace(item, label=None) if item.split in plain else item for item in items]


def split_folders(root: str, images: Files) -> dict[str, str]:
    """The top folders that are splits, and which split each is; none if they are classes."""
    top = sorted({parts[0] for parts in images if len(parts) > 1})
    named = {name: SPLIT_NAMES[name.lower()] for name in top if name.lower() in SPLIT_NAMES}
    splits = {name: split for name, split in named.items() if split != "unlabelled"}
    holds_classes = any(len(parts) > 2 and parts[0] in splits for parts in images)
    # `train` beside `bus` and `car`, with photos directly inside, is a class.
    if not splits or not (holds_classes or len(splits) > 1 or len(named) == len(top)):
        return {}

    for split in ("train", *HELD_OUT):
        twins = [f"{name}/" for name in splits if splits[name] == split]
        if len(twins) > 1:
            raise InputError(
                f"{root} has both {' and '.join(twins)}; keep one as the {split} split."
            )
    if "train" not in splits.values():
        raise InputError(f"{root} has {next(iter(splits))}/ but no train/ with images in it.")
    return named


def check_no_splits_are_overlooked(root: str, images: Files) -> None:
    """Refuses split folders that would be taken for classes, and so be trained on."""

    def are_splits(found: set[str | None]) -> bool:
        return "train" in found and not found.isdisjoint(HELD_OUT)

    top = sorted({parts[0] for parts in images if len(parts) > 1})
    if len(top) <= MOST_SPLITS and are_splits(set(map(split_named_in, top))):
        raise InputError(
            f"{root}: {some(top)} look like splits. If they are, rename them train, val or test; "
            "if they are classes, move them into a folder called train."
        )
    inside: dict[Parts, set[str | None]] = {}
    for folder in {parts[:-1] for parts in images}:
        for depth, name in enumerate(folder[1:], start=1):
            inside.setdefault(folder[:depth], set()).add(SPLIT_NAMES.get(name.lower()))
    if holders := sorted(os.path.join(root, *each) for each in inside if are_splits(inside[each])):
        raise InputError(
            f"There are split folders inside {some(holders)}. Give such a folder as --data, "
            "or arrange the images as SPLIT/CLASS/image."
        )
