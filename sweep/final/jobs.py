"""Makes the jobs of a final evaluation: for each run, for each reference, and for timing them."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from ssl_lib.caches.arrays import UNLABELLED
from ssl_lib.caches.catalog import Catalog, Need
from ssl_lib.caches.dataset import Dataset
from ssl_lib.caches.feature_catalog import FeatureCatalog
from ssl_lib.data.items import Item
from ssl_lib.evaluate.predictions import BALANCED, FINAL_METRICS, TOP
from ssl_lib.evaluate.shots import usable_shots
from ssl_lib.io.storage import Folder
from sweep.final.candidates import Candidate, Run
from sweep.final.job import FinalJob
from sweep.final.references import Reference, ReferenceJob, choose_references
from sweep.final.scoring import Scoring, TestSets
from sweep.final.timings import Network, TimingJob
from sweep.final.transfers import TransferJob
from sweep.planning.plan import Plan
from sweep.records.trials import read_record
from sweep.search.worker import TrialJob


class FinalData(NamedTuple):
    dataset: Dataset
    sets: TestSets
    originals: dict[str, list[Item]]  # each set's images, before any corruption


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
        self._data: dict[Catalog, FinalData] = {}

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
        return self._data_of(self.catalog).sets

    def folder_of(self, reference: Reference) -> str:
        return reference.folder(self.config, self._data_of(self.catalog).dataset)

    @cached_property
    def _features(self) -> dict[str, FeatureCatalog]:
        data = self.catalog, self.plan.data.corrupted(self.catalog), self.config.train.precision
        return {x.name: FeatureCatalog(x.encoder, *data) for x in self.references if x.encoder}

    def _of_run(self, run: Run) -> FinalJob:
        plan = self.plan
        # With the search's own rungs, so that it picks its best among the same evaluations.
        rungs = plan.space.strategy.early_terminate.rungs(run.config.train.epochs)
        trial = TrialJob(run.config, plan.out / run.folder, plan.metric, rungs)
        record = None if plan.space.is_first_release else read_record(trial.folder)
        paused_at = record.epochs if record and record.status == "pruned" else None
        transfers = [
            TransferJob(spec, run.config.train, trial.folder, paused_at=paused_at)
            for spec in plan.transfer_specs
        ]
        catalog = plan.data.catalog_for(run.config)
        scoring = self._scoring(trial.folder, catalog)
        return FinalJob(trial, run.is_fresh, self._data_of(catalog).dataset, scoring, transfers)

    def _of_reference(self, reference: Reference) -> ReferenceJob:
        dataset = self._data_of(self.catalog).dataset
        features = self._features[reference.name].features() if reference.encoder else None
        scoring = self._scoring(self.plan.out / self.folder_of(reference), self.catalog)
        is_tuned = self.config.transfer.references and reference.kind in ("given", "untrained")
        transfers = [
            TransferJob(spec, self.config.train, scoring.folder, reference.encoder)
            for spec in (self.plan.transfer_specs if is_tuned else ())
        ]
        return ReferenceJob(self.config, dataset, features, scoring, transfers)

    def _scoring(self, folder: Folder, catalog: Catalog) -> Scoring:
        """A sweep of version 0.1.0 keeps the figures that it began with."""
        plan, settings, (dataset, sets, _) = self.plan, self.config.eval, self._data_of(catalog)
        labels = [label for label in dataset.train.labels if label != UNLABELLED]
        unwanted = [*BALANCED] if plan.space.is_first_release else ["top5"] * (max(labels) < TOP)
        metrics = tuple(name for name in FINAL_METRICS if name not in unwanted)
        shots = usable_shots(settings.shots or (), labels) if plan.has_references else []
        return Scoring(folder, settings, sets, metrics, tuple(shots), None, plan.has_references)

    @cached_property
    def originals(self) -> dict[str, list[Item]]:
        """Every test set's images, by its identity."""
        _ = self.of_runs, self.of_references  # making them lists their data
        return {k: v for data in self._data.values() for k, v in data.originals.items()}

    def _data_of(self, catalog: Catalog) -> FinalData:
        if catalog not in self._data:
            data, clean = self.plan.data, catalog.cached_test()
            sets: TestSets = {clean.identity: clean}
            originals = {clean.identity: catalog.split()[0].for_final_figures}
            for part in data.corrupted(catalog):
                corrupted = {each.identity: each for each in part.images()}
                sets |= corrupted
                originals |= dict.fromkeys(corrupted, part.originals)
            self._data[catalog] = FinalData(data.dataset(catalog), sets, originals)
        return self._data[catalog]
