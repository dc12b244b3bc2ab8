"""Makes the jobs of a final evaluation: for each run, for each reference, and for timing them."""

from collections.abc import Iterator
from functools import cached_property

from ssl_lib.caches.catalog import Catalog, Need
from ssl_lib.caches.dataset import Dataset
from ssl_lib.caches.feature_catalog import FeatureCatalog
from sweep.final.candidates import Candidate, Run
from sweep.final.job import FinalJob
from sweep.final.references import Reference, ReferenceJob, choose_references
from sweep.final.scoring import Scoring, TestSets
from sweep.final.timings import Network, TimingJob
from sweep.final.transfers import TransferJob
from sweep.planning.plan import Plan
from sweep.search.worker import TrialJob


class FinalJobs:
    """The jobs can be asked for once `image_needs` and then `feature_needs` have been met."""

    def __init__(self, plan: Plan, candidates: list[Candidate]) -> None:
        """With no candidates, the references are compared among themselves."""
        self.plan, self.candidates = plan, candidates
        self.runs = {run.folder: run for candidate in candidates for run in candidate.runs}
        finalists = [plan.space.config(x.settings) for x in candidates if not x.is_baseline]
        finalists = [*map(plan.data.with_pixels, finalists or plan.space.corner_configs[:1])]
        self.config, self.references = finalists[0], choose_references(plan, finalists)
        self.catalog = plan.data.catalog_for(self.config)  # the references' images
        self._data: dict[Catalog, tuple[Dataset, TestSets]] = {}

    def image_needs(self) -> Iterator[Need]:
        return self.plan.data.final_needs([self.config, *(x.config for x in self.runs.values())])

    def feature_needs(self) -> Iterator[Need]:
        return (need for features in self._features.values() for need in features.needs())

    @cached_property
    def of_runs(self) -> dict[str, FinalJob]:
        """By their folders."""
        return {folder: self._of_run(run) for folder, run in self.runs.items()}

    @cached_property
    def of_references(self) -> dict[str, ReferenceJob]:
        """By their names."""
        return {each.name: self._of_reference(each) for each in self.references}

    @cached_property
    def timing(self) -> TimingJob:
        configs = {x.name: self.plan.data.with_pixels(x.runs[0].config) for x in self.candidates}
        networks = {name: Network.of_trial(config) for name, config in configs.items()}
        networks |= {x.name: Network.of_encoder(x.encoder) for x in self.references if x.encoder}
        return TimingJob(self.config, self.plan.out, networks if self.references else {})

    @property
    def test_sets(self) -> TestSets:
        """The best finalist's, which the references share."""
        return self._data_of(self.catalog)[1]

    def folder_of(self, reference: Reference) -> str:
        return reference.folder(self.config, self._data_of(self.catalog)[0])

    @cached_property
    def _features(self) -> dict[str, FeatureCatalog]:
        data = self.catalog, self.plan.data.corrupted(self.catalog), self.config.train.precision
        return {x.name: FeatureCatalog(x.encoder, *data) for x in self.references if x.encoder}

    def _of_run(self, run: Run) -> FinalJob:
        plan = self.plan
        # With the search's own rungs, so that it picks its best among the same evaluations.
        rungs = plan.space.strategy.early_terminate.rungs(run.config.train.epochs)
        trial = TrialJob(run.config, plan.out / run.folder, plan.metric, rungs)
        transfers = [TransferJob(spec, trial) for spec in plan.transfer_specs]
        data = self._data_of(plan.data.catalog_for(run.config))
        return FinalJob(trial, run.is_fresh, *data, transfers, plan.has_references)

    def _of_reference(self, reference: Reference) -> ReferenceJob:
        dataset, sets = self._data_of(self.catalog)
        features = self._features[reference.name].features() if reference.encoder else None
        scoring = Scoring(self.plan.out / self.folder_of(reference), self.config.eval, sets)
        return ReferenceJob(self.config, dataset, features, scoring)

    def _data_of(self, catalog: Catalog) -> tuple[Dataset, TestSets]:
        if catalog not in self._data:
            data = self.plan.data
            corrupted = [each for part in data.corrupted(catalog) for each in part.images()]
            clean = catalog.cached_test()
            sets: TestSets = {clean.identity: clean}
            sets |= {each.identity: each for each in corrupted}
            self._data[catalog] = data.dataset(catalog), sets
        return self._data[catalog]
