"""The order in which caches are filled. Filling them and estimating their cost both follow it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from ssl_lib.caches.catalog import Catalog, Need


def needs(catalogs: Iterable[Catalog], with_test: bool) -> Iterator[Need]:
    """Each stage with the items that it must hold, given what the caches hold by then."""
    catalogs = list(catalogs)
    # Every image comes first: if too many are unreadable, no depth is paid for.
    for catalog in catalogs:
        yield catalog.images, catalog.items
    for catalog, (splits, _) in [(catalog, catalog.split()) for catalog in catalogs]:
        yield from catalog.later_needs(splits, with_test)


class SeenItems:
    """Filters out items that a cache has been asked for already, as data variants may share one."""

    def __init__(self) -> None:
        self._keys: dict[str, set[str]] = defaultdict(set)

    def new(self, needs: Iterable[Need]) -> Iterator[Need]:
        for stage, items in needs:
            listed = self._keys[stage.shards.identity]
            if new := [item for item in items if item.key not in listed]:
                listed.update(item.key for item in new)
                yield stage, new


def require(needs: Iterable[Need]) -> Counter[str]:
    """Refuses caches that lack anything. Returns how many readable images each stage has."""
    counts: Counter[str] = Counter()
    for stage, items in needs:
        stage.require(items)
        errors = stage.errors()
        counts[stage.shards.stage] += sum(item.key not in errors for item in items)
    return counts
