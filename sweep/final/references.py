"""The encoders that are scored as they are, beside the finalists, and the job that scores one."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from ssl_lib.caches.dataset import Dataset
from ssl_lib.caches.feature_catalog import Features
from ssl_lib.config.settings import Config
from ssl_lib.io.digests import digest
from sweep.final.job import Job
from sweep.final.names import MAJORITY_CLASS, REFERENCE
from sweep.final.scoring import Scoring
from sweep.final.transfers import TransferJob
from sweep.planning.plan import Plan
from sweep.space.strategy import UNTRAINED

if TYPE_CHECKING:
    from ssl_lib.pretrained.frozen import FrozenEncoder


@dataclass(frozen=True)
class Reference:
    name: str  # as in final.parquet
    kind: Literal["given", "start", "untrained", "majority"]
    encoder: "FrozenEncoder | None" = None

    def folder(self, config: Config, dataset: Dataset) -> str:
        """Within the sweep's. It is named by all that its figures depend on, so none is stale."""
        images = [(each.rgb.keys, each.labels) for each in (dataset.train, dataset.selection)]
        voting = config.eval.knn_k, config.eval.knn_temperature, config.eval.class_weight
        settings = *voting, config.train.precision
        return f"references/{digest(self.encoder and self.encoder.identity, images, settings)[:8]}"


def name_of_start(config: Config) -> str:
    return f"{init}:{config.data.crop_size}px" if (init := config.model.init) else UNTRAINED


def choose_references(plan: Plan, finalists: list[Config]) -> list[Reference]:
    """The space's own, each finalist's starting weights, and the two that need no knowledge.

    `finalists` has the best first, whose backbone and size the untrained network takes.
    """
    from ssl_lib.pretrained.frozen import FrozenEncoder

    if not (finalists and plan.has_references):
        return []
    found = {name: ("given", encoder) for name, encoder in plan.weights.references.items()}
    for config in reversed(finalists):  # a name that two would share goes to the better one's
        if init := config.model.init:
            start = FrozenEncoder.at_start_of(config, plan.weights[init])
            found[name_of_start(config)] = "start", start
    found[UNTRAINED] = "untrained", FrozenEncoder.at_start_of(finalists[0], None)
    references = [Reference(REFERENCE + name, *each) for name, each in found.items()]  # type: ignore[arg-type]
    return [*references, Reference(MAJORITY_CLASS, "majority")]


@dataclass(frozen=True)
class ReferenceJob(Job):
    config: Config  # the best finalist's, whose evaluation it shares
    dataset: Dataset
    features: Features | None  # the majority class has none
    scoring: Scoring
    transfers: list[TransferJob]

    @property
    def is_done(self) -> bool:
        return self.scoring.is_done and all(each.is_done for each in self.transfers)

    @property
    def progress(self) -> tuple[int, ...]:
        tuned = (len(each.state["history"]) for each in self.transfers)
        return len(self.scoring.result.get("sets", ())), *tuned

    def work(self, device: str) -> None:
        import torch

        from ssl_lib.encoders.reference_evaluator import MajorityEvaluator, ReferenceEvaluator

        kind = ReferenceEvaluator if self.features else MajorityEvaluator
        data = self.dataset, self.features, self.scoring.folder
        if not self.scoring.is_done:
            self.scoring.run(kind(self.config, *data, torch.device(device)))
        for transfer in self.transfers:
            if not transfer.is_done:
                transfer.run(device)
