"""A request, resolved into everything that can be known before any costly work."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ssl_lib.caches.catalog import Need
from ssl_lib.caches.feature_catalog import FeatureCatalog
from ssl_lib.caches.shards import STORAGE, open_cache
from ssl_lib.caches.source_images import downloads_folder
from ssl_lib.config.settings import Config
from ssl_lib.data.files import CLUTTER
from ssl_lib.data.imagenette import is_downloaded
from ssl_lib.data.sources import BUILT_IN
from ssl_lib.errors import InputError, error_context
from ssl_lib.evaluate.metrics.base import Metric, default_metric
from ssl_lib.io.addresses import full_address
from ssl_lib.io.digests import digest
from ssl_lib.io.storage import Folder
from ssl_lib.transfer.spec import TransferSpec, make_transfer_spec
from sweep.planning.data import DataPlan
from sweep.planning.request import Request, Scope
from sweep.planning.weights import SweepWeights
from sweep.records.defaults import with_stored_defaults
from sweep.records.earlier_spaces import as_it_began
from sweep.space.space import Space


@dataclass
class Plan:
    space: Space
    out: Folder
    data: DataPlan
    weights: SweepWeights
    given_cache: str | None  # `--cache`, if it was given

    @cached_property
    def metric(self) -> Metric:
        """The one that prunes and ranks the trials."""
        objective = self.space.strategy.metric
        return objective.metric(objective.name or default_metric(self.data.has_labels).name)

    @property
    def metrics(self) -> list[Metric]:
        return [self.metric, *self.space.other_metrics]

    @property
    def fingerprint(self) -> str:
        """Changes with the content of any image, label, depth map, view, weight or teacher."""
        data = [catalog.fingerprint for catalog in self.data.catalogs.values()]
        return digest(data + self.weights.digests)

    @property
    def finalists(self) -> float:
        """How many trials of each compared group get the final evaluation, which needs labels."""
        return self.space.finalists if self.data.has_labels else 0

    @property
    def awaits_download(self) -> bool:
        sources = {config.data.source for config in self.space.data_variants.values()}
        return "imagenette" in sources and not is_downloaded(downloads_folder(self.data.cache))

    def has_finals(self, scope: Scope) -> bool:
        return scope in ("evaluate", "compare") or self.finalists > 0

    @property
    def has_references(self) -> bool:
        """A sweep that began before there were any carries on without, unless it is given some."""
        return bool(self.space.strategy.references) or not self.space.is_first_release

    def reference_needs(self) -> Iterator[Need]:
        """The features of the space's own references, whichever trials win."""
        catalog, precision = self.data.catalog, self.space.corner_configs[0].train.precision
        for encoder in self.weights.references.values():
            corrupted = self.data.corrupted(catalog)
            yield from FeatureCatalog(encoder, catalog, corrupted, precision).needs()

    def search_needs(self, scope: Scope) -> Iterator[Need]:
        """The cache rows that the search needs.

        Test images are included if they will be read, so that a bad depth map is found before
        training.
        """
        return self.data.search_needs(with_test=scope == "cache" or self.has_finals(scope))

    @property
    def final_configs(self) -> list[Config]:
        """One for each kind of data that the final evaluation may need, whichever trials win."""
        return [*self.space.data_variants.values(), *map(self.space.config, self.space.baselines)]

    @cached_property
    def transfer_specs(self) -> list[TransferSpec]:
        """What each finalist is fine-tuned for. Making these reads all of their data."""
        settings, specs = self.space.corner_configs[0].transfer, []
        for task, source in settings.sources.items():
            with error_context(f"transfer.{task}"):
                specs.append(make_transfer_spec(task, source, settings))
        return specs


def make_plan(request: Request, space: Space, default_name: str | None = None) -> Plan:
    """`default_name` names the folder in place of the space, where there is no `--out`."""
    runs = os.path.join(os.environ.get(STORAGE, ""), "runs")
    path = request.out or os.path.join(runs, default_name or space.strategy.name)
    out, cache = Folder.for_writing(path, "--out"), open_cache(request.cache)
    space = with_stored_defaults(as_it_began(space, request.space, request.overrides, out), out)
    for config in space.data_variants.values():
        for source in (config.data.source, config.data.unlabelled):
            check_outside(out, "--out", source)
            check_outside(cache, "--cache", source)
    given_cache = full_address(request.cache, "--cache") if request.cache else None
    return Plan(space, out, DataPlan(space, cache), SweepWeights(space), given_cache)


def check_outside(folder: Folder, option: str, source: str | None) -> None:
    if source is None or source in BUILT_IN:
        return
    path, images = Path(folder.path), full_address(source, "--data")
    if path.is_relative_to(images) and not any(
        part.startswith(CLUTTER) for part in path.relative_to(images).parts
    ):
        raise InputError(
            f"{option}: {folder} is inside {images}, where its files would be taken for data. "
            "Choose a folder elsewhere."
        )
