"""The order in which caches are filled, for those who fill them and those who estimate the cost."""

from collections.abc import Iterable, Iterator

from ssl_lib.caches.catalog import Catalog, Need


def needs(catalogs: Iterable[Catalog], with_test: bool) -> Iterator[Need]:
    """Each stage with the items that it must hold, given what the caches hold by then.

    Variants of the data may share a cache; an image is listed once for it.
    """
    listed: set[tuple[str, str]] = set()
    for stage, items in in_order(list(catalogs), with_test):
        identity = stage.shards.identity
        new = [item for item in items if (identity, item.key) not in listed]
        listed.update((identity, item.key) for item in new)
        yield stage, new


def in_order(catalogs: list[Catalog], with_test: bool) -> Iterator[Need]:
    # Every image comes first: if too many are unreadable, no depth is paid for.
    for catalog in catalogs:
        yield catalog.images, catalog.items
    for catalog, (splits, _) in [(catalog, catalog.split()) for catalog in catalogs]:
        yield from catalog.later_needs(splits, with_test)
