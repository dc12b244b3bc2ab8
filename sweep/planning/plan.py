"""A request, checked as far as it can be before any costly work."""

import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ssl_lib.caches.catalog import Catalog, Need
from ssl_lib.caches.corruption_catalog import CorruptionSets, for_test, for_tuning
from ssl_lib.caches.dataset import Dataset
from ssl_lib.caches.needs import needs
from ssl_lib.caches.shards import STORAGE, open_cache
from ssl_lib.config.settings import Config
from ssl_lib.data.folders import CLUTTER
from ssl_lib.data.sources import BUILT_IN
from ssl_lib.errors import InputError, some
from ssl_lib.evaluate.metrics.base import Metric, default_metric
from ssl_lib.io.addresses import full_address
from ssl_lib.io.digests import digest
from ssl_lib.io.storage import Folder
from ssl_lib.transfer.spec import TransferSpec, make_transfer_spec
from sweep.space.loading import error_context, load_space
from sweep.space.space import Space, data_identity

if TYPE_CHECKING:
    from ssl_lib.models.initial_weights import InitialWeights

PathLike = str | os.PathLike[str]
Scope = Literal["run", "cache", "evaluate"]  # the command whose work is meant
SHAPES_SELECTION = {
    "data.source",
    "data.classes",
    "data.limit",
    "data.seed",
    "data.label_column",
    "eval.protocol",
}
SHAPES_KNN = {"eval.knn_k", "eval.knn_temperature"}
SHAPES_EMBEDDING = {"model.backbone", "ssl.method", "ssl.options.output_dim"}
CANNOT_RANK = {  # metric: the keys that change its scale
    "rankme": SHAPES_EMBEDDING,
    "embedding_std": SHAPES_EMBEDDING,
    "loss": {"ssl.method", "ssl.label_fraction", "augment.extra"}
    | {f"ssl.options.{name}" for name in ("temperature", "queue_size", "prototypes", "epsilon")},
}


@dataclass(frozen=True)
class Request:
    """The options that every command shares."""

    space: PathLike
    data: PathLike | None = None
    out: PathLike | None = None
    cache: PathLike | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    demo: bool = False
    address: str | None = None
    dry_run: bool = False

    def load_space(self) -> Space:
        source = {} if self.data is None else {"data.source": self.data}
        return load_space(self.space, {**self.settings, **source}, self.demo)


class Plan:
    def __init__(self, request: Request, space: Space, default_out: str | None = None) -> None:
        self.space = space
        runs = os.path.join(os.environ.get(STORAGE, ""), "runs")
        out = request.out or os.path.join(runs, default_out or space.strategy.name)
        self.out = Folder.for_writing(out, "--out")
        self.cache = open_cache(request.cache)
        self.given_cache = request.cache and full_address(request.cache, "--cache")
        self._other_catalogs: dict[object, Catalog] = {}
        self._corrupted: dict[object, list[CorruptionSets]] = {}
        self._weights: dict[str, InitialWeights] = {}
        for config in space.data_variants.values():
            for source in (config.data.source, config.data.unlabelled):
                check_outside(self.out, "--out", source)
                check_outside(self.cache, "--cache", source)

    @cached_property
    def catalogs(self) -> dict[str, Catalog]:
        """By data identity. There are several only if the space sweeps what shapes the data."""
        space = self.space
        return {
            name: Catalog(config, self.cache, space.view_counts[name])
            for name, config in space.data_variants.items()
        }

    @property
    def catalog(self) -> Catalog:
        """The one that the summary describes: the first, preferring views and then depth."""
        return min(self.catalogs.values(), key=lambda each: (not each.views, not each.depth))

    @property
    def fingerprint(self) -> str:
        data = [catalog.fingerprint for catalog in self.catalogs.values()]
        return digest(data + [weights.digest for weights in self.initial_weights.values()])

    def catalog_for(self, config: Config) -> Catalog:
        """A baseline may need data that no trial does."""
        name, views = data_identity(config), config.views
        counts = self.space.view_counts.get(name)
        if counts is not None and (
            views.mode != "cached" or counts.get(views.camera_range, 0) >= views.count
        ):
            return self.catalogs[name]
        if (key := (name, views.camera_range, views.count)) not in self._other_catalogs:
            self._other_catalogs[key] = Catalog(config, self.cache)
        return self._other_catalogs[key]

    def save_hashes(self) -> None:
        for catalog in (*self.catalogs.values(), *self._other_catalogs.values()):
            catalog.hashes.save()

    def dataset(self, catalog: Catalog) -> Dataset:
        tuning = for_tuning(catalog).images() if self.space.tunes_robustness else ()
        return replace(catalog.cached_dataset(), corrupted=tuple(tuning))

    def corrupted(self, catalog: Catalog) -> list[CorruptionSets]:
        """Its test images' copies. They change if caching finds an image to be unreadable."""
        if (key := (catalog, len(catalog.split()[1]))) not in self._corrupted:
            self._corrupted[key] = for_test(catalog, geometry=self.catalog.config.depth)
        return self._corrupted[key]

    def search_needs(self, scope: Scope) -> Iterator[Need]:
        """With the clean test images, if they will be read, so that a bad map shows early."""
        yield from self._needs(
            list(self.catalogs.values()), scope == "cache" or self.has_finals(scope)
        )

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

    @property
    def finalists(self) -> float:
        """How many in each group."""
        return self.space.finalists if self.has_labels else 0

    def has_finals(self, scope: Scope) -> bool:
        return scope == "evaluate" or self.finalists > 0

    @property
    def final_configs(self) -> list[Config]:
        """One for each kind of data that the final evaluation may need, whichever trials win."""
        return [*self.space.data_variants.values(), *map(self.space.config, self.space.baselines)]

    @cached_property
    def transfer_specs(self) -> list[TransferSpec]:
        """What each finalist is fine-tuned for. Making them reads all of their data."""
        settings, transfer_specs = self.space.corner_configs[0].transfer, []
        for task, source in settings.sources.items():
            with error_context(f"transfer.{task}"):
                transfer_specs.append(make_transfer_spec(task, source, settings))
        return transfer_specs

    @cached_property
    def initial_weights(self) -> "dict[str, InitialWeights]":
        """For each `model.init` of the search."""
        swept = self.space.parameters.get("model.init")
        names = swept.corner_values if swept else [self.space.corner_configs[0].model.init]
        return {name: self.weights_named(name) for name in names if name}

    def weights_named(self, init: str) -> "InitialWeights":
        from ssl_lib.models.initial_weights import find_initial_weights

        if init not in self._weights:
            self._weights[init] = find_initial_weights(init)
        return self._weights[init]

    def check_models(self) -> None:
        """Tries the weights, and a user's method, before anything is cached for them."""
        configs = self.space.all_configs
        if not any(config.model.init or config.ssl.code.source for config in configs):
            return  # before torchvision, which takes seconds to import
        from ssl_lib.models.backbone import make_backbone
        from ssl_lib.train.trainer import make_method

        models = {(c.model.init, c.model.backbone, c.depth.channel) for c in configs}
        for init, backbone, depth_channel in models:
            if init:
                self.weights_named(init).load_into(make_backbone(backbone, depth_channel)[0])
        for code, config in {c.ssl.code: c for c in configs if c.ssl.code.source}.items():
            with code.error_context():
                make_method(config)

    @cached_property
    def has_labels(self) -> bool:
        return all(catalog.split()[0].classes for catalog in self.catalogs.values())

    @cached_property
    def metric(self) -> Metric:
        objective = self.space.strategy.metric
        return objective.metric(objective.name or default_metric(self.has_labels).name)

    @property
    def metrics(self) -> list[Metric]:
        return [self.metric, *self.space.other_metrics]

    def check_labels(self) -> None:
        if self.has_labels:
            for config in self.final_configs if self.finalists else ():
                if not self.catalog_for(config).split()[0].classes:
                    raise InputError(f"baseline: {config.data.source} has no labels to test on.")
            return
        if tasks := [*self.space.corner_configs[0].transfer.sources]:
            raise InputError(
                f"transfer.{tasks[0]} is part of the final evaluation, which needs labels. "
                "Search without it, and then use `ssl-sweep transfer`."
            )
        wants = {
            "metric=rankme": next(
                (f"metric: {m.name}" for m in self.metrics if m.needs_labels), ""
            ),
            "ssl.label_fraction=0": any(c.ssl.label_fraction for c in self.space.corner_configs)
            and "ssl.label_fraction",
            "eval.finalists=0": self.space.corner_configs[0].eval.finalists and "eval.finalists",
        }
        if unmet := {remedy: what for remedy, what in wants.items() if what}:
            first, source = next(iter(unmet.values())), self.catalog.config.data.source
            raise InputError(
                f"{first} needs labels, and {source} does not have "
                "two or more classes. Put each class in a folder of its own, or search without "
                f"labels: {' '.join(f'--set {remedy}' for remedy in unmet)}"
            )
        if idle := SHAPES_KNN & self.space.parameters.keys():
            raise InputError(f"{min(idle)} is swept, but has no effect without labels.")

    def check_metric(self) -> None:
        for name in (metric.name for metric in self.metrics):
            if swept := CANNOT_RANK.get(name, set()) & self.space.parameters.keys():
                raise InputError(f"metric: {name} cannot rank trials that differ in {min(swept)}.")
            if name == "loss" and any(
                config.train.epochs == 0 for config in self.space.all_configs
            ):
                raise InputError("metric: there is no loss when train.epochs is 0.")

    @property
    def notes(self) -> list[str]:
        notes = list(self.space.notes)
        if not (self.space.strategy.metric.name or self.has_labels):
            notes.append(f"There are no labels, so this is searching on {self.metric.name}.")
        if self.space.finalists and not self.has_labels:
            notes.append("There are no labels, so there will be no final evaluation.")
        elif self.space.baseline and not self.finalists:
            notes.append("There are no finalists, so the baseline will not be trained.")
        transfer = self.space.corner_configs[0].transfer
        if transfer.sources and not self.finalists:
            notes.append("There are no finalists, so nothing will be fine-tuned.")
        elif not transfer.sources and any(transfer.model_dump().values()):
            notes.append("transfer names no data for any task, so its settings have no effect.")
        for name in sorted(SHAPES_SELECTION & self.space.baseline.keys()):
            notes.append(f"The baseline sets {name}, so it may be tested on different images.")
        for catalog in self.catalogs.values():
            splits, _ = catalog.split()
            notes += catalog.notes + splits.notes
            if max(config.train.batch_size for config in self.space.corner_configs) > len(
                splits.train
            ):
                notes.append(f"A batch is at most all {len(splits.train)} training images.")
            queues = (
                c.ssl.options.model_dump()["queue_size"]
                for c in self.space.corner_configs
                if c.ssl.method == "moco"
            )
            if any(size > len(splits.train) for size in queues):
                notes.append(
                    f"ssl.options.queue_size is above the {len(splits.train):,} training images, "
                    "so an image's own earlier keys will be among its negatives."
                )
        for name in sorted(SHAPES_SELECTION & self.space.parameters.keys()):
            notes.append(f"Trials that differ in {name} are scored on different images.")
        if (self.space.run_cap or math.inf) < len(self.space.groups):
            notes.append(f"run_cap leaves some values of {some(self.space.compared)} untried.")
        return list(dict.fromkeys(notes))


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
