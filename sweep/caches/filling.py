"""Brings the caches up to date with a plan's data, and counts what that took."""

from collections.abc import Iterable, Iterator

from ssl_lib.caches.catalog import Need
from ssl_lib.caches.dataset import Dataset
from ssl_lib.caches.disk_cap import UNCAPPED
from ssl_lib.caches.needs import SeenItems
from ssl_lib.caches.stages.base import Stage
from ssl_lib.data.items import Item
from ssl_lib.errors import InputError, LostShard, WorkerLost
from sweep import terminal
from sweep.caches.in_process import build_here
from sweep.cluster import heartbeats
from sweep.cluster.resources import Node
from sweep.cluster.retries import RetryPolicy, lost_process_errors
from sweep.planning.data import DataPlan
from sweep.records.progress import counted

Counts = dict[str, dict[str, int]]  # stage → computed and reused
QUICK_IMAGES, QUICK_FLOPS = 2000, 2e11
UNPACKING_MINUTES = 30  # without progress


class CacheFiller:
    def __init__(self, data: DataPlan, nodes: list[Node]) -> None:
        """With no nodes, everything is computed in this process."""
        self.data, self.nodes, self.seen = data, nodes, SeenItems()
        self.counts: Counts = {}

    def __call__(self, needs: Iterable[Need], quick_ones_here: bool = False) -> None:
        touched = {}
        for stage, items in self.seen.new(needs):
            self.data.save_hashes()
            name = stage.shards.stage
            if missing := stage.missing(items):
                is_here = not self.nodes or (quick_ones_here and is_quick(stage, missing))
                on_gpu = not self.nodes  # a cluster's GPUs are Ray's to give out
                work = (
                    build_here(stage, missing, on_gpu) if is_here else self._build(stage, missing)
                )
                terminal.show_progress(name, counted(name, work, len(missing)), len(missing))
            computed, errors = {item.key for item in missing}, stage.errors()
            for item in items:
                if item.key not in errors:
                    touched[name] = self.counts.setdefault(name, {"computed": 0, "reused": 0})
                    touched[name]["computed" if item.key in computed else "reused"] += 1
        if touched:
            stages = (
                f"{k}: {n['computed']:,} computed, {n['reused']:,} reused"
                for k, n in touched.items()
            )
            terminal.say("Caches", f"{'; '.join(stages)} ({self.data.cache})")

    def datasets(self) -> dict[str, Dataset]:
        """Unpacks each variant of the data before any trial, so that a damaged shard is remade."""
        data, refilled = self.data, set()
        cap = data.space.corner_configs[0].data.disk_cap
        while True:
            try:
                datasets = {name: data.dataset(each) for name, each in data.catalogs.items()}
                for dataset in datasets.values():
                    (unpack_on_a_worker if data.cache.is_remote else Dataset.unpack)(dataset, cap)
                return datasets
            # A shard has been set aside, either just now or while the data was being described.
            except (LostShard, InputError) as error:
                if str(error) in refilled:
                    raise
                refilled.add(str(error))
                self._refill()

    def _refill(self) -> None:
        self.seen = SeenItems()
        self(self.data.search_needs(with_test=False))

    def _build(self, stage: Stage, items: list[Item]) -> Iterator[int]:
        from sweep.caches.pipelines import build

        name, retries, missing, shown = stage.shards.stage, RetryPolicy(), items, 0
        while missing:
            try:
                for images in build(stage, missing, self.nodes):
                    shown += images
                    yield images
                return
            except WorkerLost as error:
                missing = stage.missing(items)
                if reason := retries.reason_to_give_up(name, len(missing), error):
                    raise ChildProcessError(
                        f"Caching {name} failed: {reason}. The same command carries on from the "
                        "finished shards."
                    ) from None
                terminal.note(f"A process that was caching {name} was lost; the others carry on.")
                yield len(items) - len(missing) - shown  # published, but not yet reported
                shown = len(items) - len(missing)


def is_quick(stage: Stage, items: list[Item]) -> bool:
    """Whether these items take the driver less time than starting Ray's actors would."""
    return len(items) <= QUICK_IMAGES and stage.cost(items).flops <= QUICK_FLOPS


def unpack_on_a_worker(dataset: Dataset, cap: float) -> None:
    """The head node may have too little disk for the arrays.

    Under a cap the shards are only listed, so that a node's room goes to what its own trials need.
    """
    import ray

    cap = UNCAPPED if cap == UNCAPPED else 0

    def unpack() -> None:
        with heartbeats.sending("unpacking", UNPACKING_MINUTES):
            dataset.unpack(cap)

    try:
        ray.get(ray.remote(unpack).remote())
    except OSError as error:
        raise getattr(error, "cause", error) from None
    except lost_process_errors() as error:
        raise ChildProcessError(f"Unpacking the caches failed: {error}") from None
