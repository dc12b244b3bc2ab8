"""`data.classes`: keeping some of a source's classes."""

from collections.abc import Sequence
from importlib.resources import files

from ssl_lib.config.declare import match_choice
from ssl_lib.data.items import Item
from ssl_lib.data.synsets import LABELS_OF_IMAGENET, WORDNET_ID, wordnet_ids
from ssl_lib.errors import InputError, did_you_mean, some


def imagenet100() -> list[str]:
    """The subset of Tian et al., "Contrastive Multiview Coding", as solo-learn lists it."""
    return files("ssl_lib.data").joinpath("imagenet100.txt").read_text().split()


def of_classes(items: list[Item], classes: Sequence[str]) -> list[Item]:
    """The images of these classes, and those that have no label.

    A WordNet ID also stands for a label that means the same class of ImageNet.
    """
    wanted = set(imagenet100() if match_choice("".join(classes), ["imagenet100"]) else classes)
    if len(wanted) < 2 and "," not in "".join(wanted):
        raise InputError("data.classes must list two or more classes, as in [cat, dog].")
    present = sorted({item.label for item in items if item.label and item.split == "train"})
    if ids := set(filter(WORDNET_ID.fullmatch, wanted.difference(present))):
        meant = {label: id for label, id in wordnet_ids(items).items() if id in ids}
        wanted = wanted.difference(meant.values()).union(meant)
    if missing := sorted(wanted.difference(present)):
        raise InputError(
            f"data.classes: there are no training images of {some(missing)}. "
            f"The source has {some(present) or 'no classes'}.{advice(missing[0], present)}"
        )
    return [item for item in items if item.label is None or item.label in wanted]


def advice(missing: str, present: list[str]) -> str:
    if WORDNET_ID.fullmatch(missing) and not any(map(WORDNET_ID.fullmatch, present)):
        return f" {LABELS_OF_IMAGENET}"
    similar = did_you_mean(missing, present)
    is_list = "," in missing and "," not in similar
    return " Write several as [cat, dog]." if is_list else similar
