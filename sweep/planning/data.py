"""The data of a sweep: a catalog for each variant of it, and the cache rows that those need."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from ssl_lib.caches.catalog import Catalog, Need
from ssl_lib.caches.corruption_catalog import CorruptionSets, for_test, for_tuning
from ssl_lib.caches.dataset import Dataset
from ssl_lib.caches.needs import needs
from ssl_lib.caches.source_images import SourceImages, image_settings
from ssl_lib.caches.stages.dpt_depth import DptStage
from ssl_lib.caches.view_catalog import ViewCounts
from ssl_lib.config.settings import Config
from ssl_lib.io.storage import Folder
from sweep.space.space import Space, data_identity


class DataPlan:
    def __init__(self, space: Space, cache: Folder) -> None:
        self.space, self.cache = space, cache
        self._sources: dict[object, SourceImages] = {}  # by their `image_settings`
        self._other_catalogs: dict[object, Catalog] = {}
        self._corrupted: dict[object, list[CorruptionSets]] = {}

    def for_space(self, space: Space) -> "DataPlan":
        """The data of another space, without listing the same images again."""
        other = DataPlan(space, self.cache)
        other._sources = self._sources
        return other

    def _new_catalog(self, config: Config, view_counts: ViewCounts | None = None) -> Catalog:
        if (key := image_settings(config)) not in self._sources:
            self._sources[key] = SourceImages(config, self.cache)
        return Catalog(config, self.cache, view_counts, self._sources[key])

    @cached_property
    def catalogs(self) -> dict[str, Catalog]:
        """By data identity. There are several only if the space sweeps a setting of the data."""
        space = self.space
        return {
            name: self._new_catalog(config, space.view_counts[name])
            for name, config in space.data_variants.items()
        }

    @property
    def catalog(self) -> Catalog:
        """The catalog that the summary describes, preferring one with views and then depth."""
        return min(self.catalogs.values(), key=lambda each: (not each.views, not each.depth))

    def catalog_for(self, config: Config) -> Catalog:
        """The catalog of a trial, or of a baseline, which may need data that no trial does."""
        name, views = data_identity(config), config.views
        counts = self.space.view_counts.get(name)
        if counts is not None and (
            views.mode != "cached" or counts.get(views.camera_range, 0) >= views.count
        ):
            return self.catalogs[name]
        if (key := (name, views.camera_range, views.count)) not in self._other_catalogs:
            self._other_catalogs[key] = self._new_catalog(config)
        return self._other_catalogs[key]

    def with_pixels(self, config: Config) -> Config:
        return config.with_pixels(self.catalog_for(config).pixels)

    def save_hashes(self) -> None:
        for source in self._sources.values():
            source.hashes.save()

    def dataset(self, catalog: Catalog) -> Dataset:
        tuning = for_tuning(catalog).images() if self.space.tunes_robustness else ()
        searched = self.space.metric_names
        return replace(catalog.cached_dataset(), corrupted=tuple(tuning), searched_metrics=searched)

    def corrupted(self, catalog: Catalog) -> list[CorruptionSets]:
        """The corrupted test images. They change if caching finds an image to be unreadable."""
        if (key := (catalog, len(catalog.split()[1]))) not in self._corrupted:
            self._corrupted[key] = for_test(catalog, geometry=self.catalog.config.depth)
        return self._corrupted[key]

    @cached_property
    def has_labels(self) -> bool:
        return all(catalog.split()[0].classes for catalog in self.catalogs.values())

    @property
    def depth_revision(self) -> str | None:
        stages = (catalog.depth for catalog in self.catalogs.values())
        return next((each.weights.revision for each in stages if isinstance(each, DptStage)), None)

    def search_needs(self, with_test: bool) -> Iterator[Need]:
        yield from self._needs(list(self.catalogs.values()), with_test)

    def final_needs(self, configs: list[Config]) -> Iterator[Need]:
        catalogs = list(dict.fromkeys(map(self.catalog_for, configs)))
        yield from self._needs(catalogs, with_test=True)
        for catalog in catalogs:
            for part in self.corrupted(catalog):
                yield from part.needs()

    def _needs(self, catalogs: list[Catalog], with_test: bool) -> Iterator[Need]:
        yield from needs(catalogs, with_test)
        for catalog in catalogs if self.space.tunes_robustness else ():
            yield from for_tuning(catalog).needs()
