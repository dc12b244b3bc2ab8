"""Finds the image that a table's cell means, however much of its path the cell gives."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from ssl_lib.data.files import IMAGE_SUFFIXES, suffix_of


class ImageNames:
    def __init__(self, names: Iterable[str], roots: set[str], folder: str) -> None:
        """`names` are within the source, which is called any of `roots`.

        The table lies in the source's `folder`, which may be "".
        """
        self._names, self._roots, self._folder = set(names), roots, folder

    def matches(self, cell: str) -> list[str]:
        """Several if the cell is ambiguous."""
        path = unicodedata.normalize("NFC", cell.strip().replace("\\", "/"))
        if not path:
            return []
        paths = [posixpath.normpath(posixpath.join(folder, path)) for folder in (self._folder, "")]
        paths += self._within_source(paths[-1])
        if exact := next((each for each in paths if each in self._names), None):
            return [exact]
        for each in map(str.casefold, paths):
            if found := self._whole.get(each):
                return found
        return self._endings.get(paths[1].casefold(), [])

    def _within_source(self, path: str) -> list[str]:
        """A path that starts above the source, perhaps on another machine, without that start."""
        parts = path.split("/")
        tails = [(parts[at - 1], "/".join(parts[at:])) for at in range(1, len(parts))]
        is_absolute = re.match(r"/|[A-Za-z]:/", path) and self._roots.isdisjoint(parts)
        return [tail for before, tail in tails if is_absolute or before in self._roots]

    @cached_property
    def _whole(self) -> dict[str, list[str]]:
        """In any letter case, and with or without the extension."""
        return self._index(whole=True)

    @cached_property
    def _endings(self) -> dict[str, list[str]]:
        """Likewise, without one or more of the folders."""
        return self._index(whole=False)

    def _index(self, whole: bool) -> dict[str, list[str]]:
        index = defaultdict(list)
        for name in sorted(self._names):
            parts = name.casefold().split("/")
            for start in (0,) if whole else range(1, len(parts)):
                index[ending := "/".join(parts[start:])].append(name)
                if suffix_of(ending) in IMAGE_SUFFIXES:
                    index[posixpath.splitext(ending)[0]].append(name)
        return dict(index)
