"""Which of ImageNet's classes, known by WordNet IDs such as n01440764, a source's labels mean."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache

from ssl_lib.data.items import Item

WORDNET_ID = re.compile(r"(?<![a-z0-9])n[0-9]{8}(?![0-9])")
# Two classes are called "crane". Hugging Face allows no name twice, and numbers the second.
CRANES = {"crane": "n02012849", "crane2": "n03126707"}
LABELS_OF_IMAGENET = (
    "A class of ImageNet is recognised by its ID (n01440764), by its full name (tench, Tinca "
    "tinca), or by its ID in its files' names."
)


def wordnet_ids(items: Iterable[Item]) -> dict[str, str]:
    """The ID of each label that has one.

    A label may be the ID, or the class's full name, as in "tench, Tinca tinca". Any other has the
    one ID that its files' names hold, as ImageNet's own do.
    """
    names = defaultdict(list)
    for item in items:
        if item.label:
            names[item.label].append(item.name)
    known = ids_by_name() | (CRANES if "crane2" in names else {})
    found = {
        label: label if WORDNET_ID.fullmatch(label) else known.get(label) or id_in(files)
        for label, files in names.items()
    }
    return {label: id for label, id in found.items() if id}


def id_in(paths: list[str]) -> str | None:
    ids = {id for path in paths for id in WORDNET_ID.findall(posixpath.basename(path))}
    return ids.pop() if len(ids) == 1 else None


@cache
def ids_by_name() -> dict[str, str]:
    """Of ImageNet-1k's classes, without any name that two of them share."""
    from timm.data import ImageNetInfo

    names = ImageNetInfo().label_descriptions(as_dict=True)
    uses = Counter(names.values())
    return {name: id for id, name in names.items() if uses[name] == 1}
