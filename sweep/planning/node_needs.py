"""What each node must have room for: the unpacked arrays, and an evaluation's features."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ssl_lib.caches.arrays import Files
from ssl_lib.caches.catalog import MAX_SELECTION, Catalog
from ssl_lib.caches.corruption_catalog import for_tuning
from ssl_lib.caches.disk_cap import HOW_TO_STREAM, UNCAPPED, free_for_arrays, held_by_arrays
from ssl_lib.caches.feature_catalog import FeatureCatalog
from ssl_lib.caches.shards import arrays_folder
from ssl_lib.config.settings import Config
from ssl_lib.errors import InputError
from ssl_lib.io.storage import Folder
from sweep.planning.plan import Plan
from sweep.planning.request import Scope
from sweep.records.folder import FIGURES


@dataclass(frozen=True)
class NodeDisk:
    """The disk that holds a machine's unpacked arrays."""

    free: float
    held: float = 0  # by all the arrays there
    names: frozenset[str] = frozenset()

    @classmethod
    def here(cls, cache: Folder) -> "NodeDisk":
        folder = Path(arrays_folder(cache).path)
        names = frozenset(each.name for each in folder.glob("*.npy"))
        return cls(free_for_arrays(folder), held_by_arrays(folder), names)


@dataclass(frozen=True)
class NodeNeeds:
    """What a node that runs any of the trials and evaluations may have to hold."""

    arrays: dict[str, int]  # by their files' names
    features: float  # of the training images, while one encoder is evaluated
    cap: float

    @classmethod
    def of(cls, plan: Plan, scope: Scope) -> "NodeNeeds":
        cap = plan.space.corner_configs[0].data.disk_cap
        if scope == "cache":
            return cls({}, 0, cap)
        # A sweep that has been evaluated is mostly run again for its report, or to be repaired.
        is_evaluated = scope == "run" and plan.out.has(FIGURES)
        finals = plan.final_configs if plan.has_finals(scope) and not is_evaluated else []
        arrays = {path.name: size for x in arrays_of(plan, scope) for path, size in x.items()}
        return cls(arrays, max((feature_bytes(plan, each) for each in finals), default=0), cap)

    def lacking(self, disk: NodeDisk) -> float:
        return sum(size for name, size in self.arrays.items() if name not in disk.names)

    def room_under_cap(self, disk: NodeDisk) -> float:
        return max(0, self.cap - disk.held)

    def unpacked(self, disk: NodeDisk) -> float:
        """Of those that it lacks. An array is unpacked whole, if it fits, and else streamed."""
        total, room = 0, self.room_under_cap(disk)
        for name, size in self.arrays.items():
            total += size * (name not in disk.names and total + size <= room)
        return total

    def on(self, disk: NodeDisk) -> float:
        return self.unpacked(disk) + self.features

    def advice(self, disk: NodeDisk) -> str:
        if self.on(disk) == self.features:
            return ""
        lower = "With a lower data.max_unpacked_gb, more of the arrays are streamed."
        return HOW_TO_STREAM if self.cap == UNCAPPED else lower

    def check(self, disk: NodeDisk, node: str) -> None:
        if self.on(disk) > disk.free:
            raise InputError(
                f"--cache is in a bucket, so each node unpacks it. That needs about "
                f"{gigabytes(self.on(disk))}, and {node} has {gigabytes(disk.free)} free. "
                f"{self.advice(disk)}".strip()
            )


def arrays_of(plan: Plan, scope: Scope) -> Iterator[Files]:
    data, has_finals = plan.data, plan.has_finals(scope)
    tested = [*map(data.catalog_for, plan.final_configs)] if has_finals else []
    for catalog in dict.fromkeys([*data.catalogs.values(), *tested]) if scope != "compare" else ():
        yield from arrays_of_catalog(catalog, with_test=catalog in tested)
        for images in for_tuning(catalog).images() if plan.space.tunes_robustness else ():
            yield images.files()
    precision = plan.space.corner_configs[0].train.precision
    for encoder in plan.weights.references.values() if has_finals else ():
        features = FeatureCatalog(encoder, data.catalog, [], precision)
        yield features.stage.rows_of(features.train).files()


def arrays_of_catalog(catalog: Catalog, with_test: bool) -> Iterator[Files]:
    splits, _ = catalog.split()
    test = [splits.for_final_figures] if with_test else []
    for photos in splits.train, splits.selection[:MAX_SELECTION], *test:
        yield catalog.images_of(photos, splits.classes).files()
    if views := catalog.views_of(splits.train):
        yield views.files()
    for stage in catalog.method_stages:
        yield stage.rows_of(splits.train).files()


def feature_bytes(plan: Plan, config: Config) -> float:
    """An encoder with a depth channel is also tested without depth, on features of their own."""
    labelled = sum(bool(item.label) for item in plan.data.catalog_for(config).split()[0].train)
    return 4 * labelled * config.model.architecture.load().width * (1 + config.depth.channel)


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.{1 if size >= 1e9 else 3}f} GB"
