"""A request, checked as far as it can be before any costly work."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ssl_lib.caches.catalog import Catalog
from ssl_lib.caches.shards import open_cache
from ssl_lib.data.folders import CLUTTER
from ssl_lib.data.sources import BUILT_IN
from ssl_lib.digests import digest
from ssl_lib.errors import InputError, some
from ssl_lib.evaluate.metrics import METRICS, Metric, default_metric
from ssl_lib.storage import Folder, local_path
from sweep.space.loading import load_space
from sweep.space.space import Space

if TYPE_CHECKING:
    from ssl_lib.initial_weights import InitialWeights

PathLike = str | os.PathLike[str]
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
        out = request.out or Path("runs", default_out or space.strategy.name)
        self.out = Folder.for_writing(out, "--out")
        self.cache = open_cache(request.cache)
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

    @cached_property
    def initial_weights(self) -> "dict[str, InitialWeights]":
        """For each `model.init`."""
        from ssl_lib.initial_weights import find_initial_weights

        swept = self.space.parameters.get("model.init")
        names = swept.landmarks if swept else [self.space.probes[0].model.init]
        return {name: find_initial_weights(name) for name in names if name}

    def check_models(self) -> None:
        """Tries the weights, and a user's method, before anything is cached for them."""
        from ssl_lib.backbones import make_backbone
        from ssl_lib.train.learner import make_method

        models = {(c.model.init, c.model.backbone, c.depth.channel) for c in self.space.probes}
        for init, backbone, depth_channel in models:
            if init:
                self.initial_weights[init].load_into(make_backbone(backbone, depth_channel)[0])
        for code, config in {c.ssl.code: c for c in self.space.probes if c.ssl.code.source}.items():
            with code.blamed():
                make_method(config)

    @cached_property
    def has_labels(self) -> bool:
        return all(catalog.split()[0].classes for catalog in self.catalogs.values())

    @cached_property
    def metric(self) -> Metric:
        aim = self.space.strategy.metric
        metric = METRICS[aim.name] if aim.name else default_metric(self.has_labels)
        return replace(metric, goal=aim.goal or metric.goal)

    def check_labels(self) -> None:
        if self.has_labels:
            return
        needs = {
            "metric=rankme": self.metric.needs_labels and f"metric: {self.metric.name}",
            "ssl.label_fraction=0": any(c.ssl.label_fraction for c in self.space.probes)
            and "ssl.label_fraction",
            "eval.finalists=0": self.space.finalists and "eval.finalists",
        }
        if unmet := {remedy: what for remedy, what in needs.items() if what}:
            first, source = next(iter(unmet.values())), self.catalog.config.data.source
            raise InputError(
                f"{first} needs labels, and {source} does not have "
                "two or more classes. Put each class in a folder of its own, or search without "
                f"labels: {' '.join(f'--set {remedy}' for remedy in unmet)}"
            )
        if idle := SHAPES_KNN & self.space.parameters.keys():
            raise InputError(f"{min(idle)} is swept, but has no effect without labels.")

    def check_metric(self) -> None:
        name = self.metric.name
        if swept := CANNOT_RANK.get(name, set()) & self.space.parameters.keys():
            raise InputError(f"metric: {name} cannot rank trials that differ in {min(swept)}.")
        if name == "loss" and any(config.train.epochs == 0 for config in self.space.probes):
            raise InputError("metric: there is no loss when train.epochs is 0.")

    @property
    def notes(self) -> list[str]:
        notes = list(self.space.notes)
        if not (self.space.strategy.metric.name or self.has_labels):
            notes.append(f"There are no labels, so this is searching on {self.metric.name}.")
        for catalog in self.catalogs.values():
            splits, _ = catalog.split()
            notes += catalog.notes + splits.notes
            if max(config.train.batch_size for config in self.space.probes) > len(splits.train):
                notes.append(f"A batch is at most all {len(splits.train)} training images.")
            queues = (
                c.ssl.options.model_dump()["queue_size"]
                for c in self.space.probes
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
    path, images = Path(folder.path), local_path(source, "--data")
    if path.is_relative_to(images) and not any(
        part.startswith(CLUTTER) for part in path.relative_to(images).parts
    ):
        raise InputError(
            f"{option}: {folder} is inside {images}, where its files would be taken for data. "
            "Choose a folder elsewhere."
        )
