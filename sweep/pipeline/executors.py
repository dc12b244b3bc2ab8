"""Where a sweep's work is done: on a Ray cluster, or in this process."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ssl_lib.caches.catalog import Need
from ssl_lib.caches.needs import SeenItems, require
from sweep.caches.filling import CacheFiller
from sweep.cluster.briefing import print_cluster
from sweep.cluster.connect import connect
from sweep.cluster.gpu_sharing import slots_for
from sweep.cluster.resources import Node, Slots, choose_slots, this_machine
from sweep.final.job import Job
from sweep.final.tasks import Outcomes, on_ray
from sweep.planning.data import DataPlan
from sweep.planning.plan import Plan
from sweep.planning.request import Scope
from sweep.search.search import Search
from sweep.search.worker import run_trial
from sweep.space.space import Space
from sweep.space.strategy import Resources


class Executor:
    def __init__(self, data: DataPlan, nodes: list[Node]) -> None:
        self.data, self.nodes, self.filler = data, nodes, CacheFiller(data, nodes)
        self.counts = self.filler.counts  # how many images each stage has computed and reused

    def compute(self, needs: Iterable[Need]) -> None:
        """For the references' features, which any executor computes, and which are often few."""
        self.filler(needs, quick_ones_here=True)

    def fill_caches(self, needs: Iterable[Need]) -> None:
        self.filler(needs)

    def slots(self, space: Space) -> Slots:
        return slots_for(space.strategy.resources, space.all_configs, self.nodes, space.run_cap)

    def run_trials(self, search: Search) -> None:
        """Returns when the search has no trial left to start, and none is running."""
        raise NotImplementedError

    def evaluate(self, jobs: dict[str, Job]) -> Outcomes:
        raise NotImplementedError


class RayExecutor(Executor):
    def __init__(self, data: DataPlan, resources: Resources, nodes: list[Node]) -> None:
        super().__init__(data, nodes)
        self.resources = resources

    def run_trials(self, search: Search) -> None:
        from sweep.search.ray_tune import run_trials

        if search.trials_left != 0:
            run_trials(search, self.filler.datasets(), self.nodes)

    def evaluate(self, jobs: dict[str, Job]) -> Outcomes:
        return on_ray(self.resources, self.nodes, jobs)


@contextmanager
def start_ray(plan: Plan, address: str | None, scope: Scope) -> Iterator[Executor]:
    """Starts or joins a cluster, and refuses one that could not run the plan."""
    resources = plan.space.strategy.resources
    with connect(address, resources.wants_gpus) as cluster:
        from sweep.caches.node_disks import check_node_disks
        from sweep.cluster.visibility import check_visible
        from sweep.cluster.watchdog import watching

        print_cluster(cluster)
        if scope != "cache":
            choose_slots(resources, cluster.nodes, plan.space.run_cap)
        with watching(resources.wait_minutes):
            check_visible(plan, cluster)
            check_node_disks(plan, scope, cluster.nodes)
            yield RayExecutor(plan.data, resources, cluster.nodes)


class LocalExecutor(Executor):
    """Runs one trial after another in this process, from caches that are full already."""

    def __init__(self, data: DataPlan) -> None:
        super().__init__(data, [])
        self._seen = SeenItems()

    def fill_caches(self, needs: Iterable[Need]) -> None:
        for stage, images in require(self._seen.new(needs)).items():
            self.counts.setdefault(stage, {"computed": 0, "reused": 0})["reused"] += images

    def slots(self, space: Space) -> Slots:
        machine = this_machine()
        return Slots(1, machine.cpus, min(machine.gpus, 1))

    def run_trials(self, search: Search) -> None:
        from ssl_lib.device.precision import default_device

        while record := search.start_next():
            job = search.job(record)
            dataset = self.data.dataset(self.data.catalog_for(job.config))
            for update in run_trial(job, dataset, default_device().type):
                search.report(record, update)
                if record.status == "pruned":
                    break

    def evaluate(self, jobs: dict[str, Job]) -> Outcomes:
        from ssl_lib.device.precision import default_device

        return ((name, job.run(default_device().type)) for name, job in jobs.items())
