"""`data.classes`: keeping some of a source's classes."""

from collections.abc import Sequence
from importlib.resources import files

from ssl_lib.config.declare import match_choice
from ssl_lib.data.items import Item
from ssl_lib.errors import InputError, did_you_mean, some


def imagenet100() -> list[str]:
    """The subset of Tian et al., "Contrastive Multiview Coding", as solo-learn lists it."""
    return files("ssl_lib.data").joinpath("imagenet100.txt").read_text().split()


def of_classes(items: list[Item], classes: Sequence[str]) -> list[Item]:
    """The images of these classes, and those that have no label."""
    wanted = set(imagenet100() if match_choice("".join(classes), ["imagenet100"]) else classes)
    if len(wanted) < 2 and "," not in "".join(wanted):
        raise InputError("data.classes must list two or more classes, as in [cat, dog].")
    present = sorted({item.label for item in items if item.label and item.split == "train"})
    if missing := sorted(wanted.difference(present)):
        hint = (
            " Write several as [cat, dog]."
            if "," in missing[0]
            else did_you_mean(missing[0], present)
        )
        raise InputError(
            f"data.classes: there are no training images of {some(missing)}. "
            f"The source has {some(present) or 'no classes'}.{hint}"
        )
    return [item for item in items if item.label is None or item.label in wanted]
