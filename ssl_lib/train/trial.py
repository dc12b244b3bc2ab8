"""One trial: train, evaluate and checkpoint, from the start or from where it stopped."""

import logging
import math
import time
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ssl_lib.caches.catalog import LOCATIONS
from ssl_lib.caches.dataset import Dataset
from ssl_lib.caches.device_arrays import DeviceDataset
from ssl_lib.config.resolve import changed_since, effective_settings
from ssl_lib.config.settings import Config
from ssl_lib.device.seeding import GENERATORS, generator_states, restore_generators, seeded
from ssl_lib.errors import Diverged, InputError, some
from ssl_lib.evaluate.feature_extractor import FeatureExtractor
from ssl_lib.evaluate.metrics.base import Metric
from ssl_lib.evaluate.selection import SelectionFeatures, measure_all
from ssl_lib.io import checkpoint, preemption
from ssl_lib.io.heartbeat import beat
from ssl_lib.io.storage import Folder
from ssl_lib.methods.base import encoder_of, projector_of
from ssl_lib.models.initial_weights import find_initial_weights
from ssl_lib.models.model_configs import stored_form
from ssl_lib.train.build import check_view_sizes
from ssl_lib.train.distributed import SINGLE_PROCESS, DistributedContext
from ssl_lib.train.graphs.gpu_step import autotuning, choose_step
from ssl_lib.train.history import BEST, LAST, Evaluation, best_evaluation
from ssl_lib.train.labels import kept_labels
from ssl_lib.train.loader import BatchLoader
from ssl_lib.train.schedule import Schedule
from ssl_lib.train.trainer import Trainer

STEPS_BETWEEN_CHECKS = 100  # reading the loss makes the host wait for the GPU
STEPS_BETWEEN_BROADCASTS = 10  # and so does asking rank 0 whether to stop
SECONDS_BETWEEN_SAVES = 900  # at most, however far apart the evaluations are

# Embeddings start out close together, so collapse is judged only once a slow starter has had a
# quarter of its schedule and this many steps. Spread is embedding_std × √D: about 1 when healthy.
GRACE_STEPS, COLLAPSED_SPREAD = 500, 0.02
NO_SPREAD = 1e-5  # at the last evaluation, this is collapse however short the trial
# A loss this near to a method's `chance_loss` has stalled, if it stays there once the trial has had
# that much time, or if it ends there after this many steps.
STALLED_WITHIN, STALL_STEPS = 0.005, 100
NO_TRAINING = dict.fromkeys(("loss", "lr", "images_per_second"))

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EpochState:
    """How far an epoch has got."""

    steps: int = 0
    loss: float = 0.0  # summed over them
    generators: dict[str, Tensor] = field(default_factory=dict)


class Trial:
    def __init__(
        self,
        config: Config,
        dataset: Dataset,
        folder: Folder,
        metric: Metric,
        device: torch.device,
        distributed: DistributedContext = SINGLE_PROCESS,
    ) -> None:
        config = config.with_pixels(dataset.train.pixels)
        self.config, self.folder, self.metric = config, folder, metric
        self.searched = {metric.name, *dataset.searched_metrics}
        check_view_sizes(config)
        cap = config.data.disk_cap
        self.train = DeviceDataset(dataset.train.load(cap), device)
        self.selection = DeviceDataset(dataset.selection.load(cap), device)
        self.corrupted = [
            DeviceDataset(each.load(cap, shared=True), device) for each in dataset.corrupted
        ]
        self.schedule = Schedule(config.train, len(self.train))
        gpu_step = choose_step(config, self.schedule, device, distributed)
        labels = kept_labels(self.train.labels, config.ssl.label_fraction)
        self.loader = BatchLoader(
            config, self.schedule, self.train, dataset.views, labels, dataset.method_rows
        )
        weights = find_initial_weights(config.model.init) if config.model.init else None
        self.trainer = Trainer(config, device, self.loader.batch, weights, distributed, gpu_step)
        self.metadata = {
            "settings": effective_settings(config),
            "data": dataset.fingerprint,
            "init": weights and weights.digest,
            "depth_revision": dataset.depth_revision,
            "architecture": stored_form(config.model.architecture),
            "pixels": config.data.pixels.as_json(),
        }
        self.epoch = 0  # how many have been finished
        self._paused: EpochState | None = None  # of the next one, if it was saved part of the way
        self._saved_at = time.monotonic()
        self.history: list[Evaluation] = []
        self.initial: Evaluation | None = None  # of epoch 0, which is never a trial's best
        self.restart_reason: str | None = None  # why it starts again, if it has to
        try:
            if folder.has(LAST):
                self._restore()
        except checkpoint.Damaged as error:
            self.restart_reason = f"{error} The trial starts again."
            log.warning("%s", self.restart_reason)
            if distributed.is_main:
                folder.rename(LAST, f"{LAST}.damaged")

    def evaluate_initial(self) -> None:
        """Measures the weights that training starts from, unless it has started."""
        if self.epoch == 0 < self.config.train.epochs and not self._paused:
            with suppress(Diverged):  # untrained BatchNorm can overflow in float16
                self.initial = {"epoch": 0, **NO_TRAINING, **self._measure(None)}

    def run(self, also_evaluate_at: Collection[int] = ()) -> Iterator[int]:
        """Trains to the end, yielding each epoch once its evaluation, if any, is stored.

        After a warning of preemption, it saves and raises `Preempted`.
        """
        epochs, every = self.config.train.epochs, self.config.eval.every
        if self.history:
            self._check_collapse()
        elif epochs == 0:
            self._evaluate(NO_TRAINING)
            yield 0
        with preemption.deferring():
            while self.epoch < epochs:
                training = self.train_epoch()
                if self.epoch % every == 0 or self.epoch in (epochs, *also_evaluate_at):
                    self._evaluate(training)
                    self._check_collapse()
                yield self.epoch

    def train_epoch(self) -> Evaluation:
        schedule, started = self.schedule, time.perf_counter()
        batches = schedule.batches(self.epoch + 1)
        begun, self._paused, device = self._paused or EpochState(), None, self.trainer.device
        total = torch.tensor(begun.loss, device=device)
        first = self.epoch * len(batches) + begun.steps
        loaded = closing(self.loader.load(batches[begun.steps :], first))
        with seeded(schedule.torch_seed(self.epoch + 1), device), autotuning(), loaded as steps:
            restore_generators(begun.generators, device)
            for step, inputs in enumerate(steps, start=first):
                self._save_if_due(step, total)
                lr, progress = schedule.lr(step), step / schedule.steps
                total += self.trainer.step(inputs, lr, progress, schedule.peak_lr)
                if (step + 1) % STEPS_BETWEEN_CHECKS == 0 and not total.isfinite():
                    break
        self.epoch += 1
        loss = float(total) / len(batches)
        if not math.isfinite(loss):
            raise Diverged(f"the loss became {loss} in epoch {self.epoch}")
        rate = batches[begun.steps :].size / (time.perf_counter() - started)
        return {"loss": loss, "lr": lr, "images_per_second": rate}

    def _save_if_due(self, step: int, loss: Tensor) -> None:
        """Before a step. `loss` is the sum over its epoch so far."""
        beat()
        distributed, device = self.trainer.distributed, self.trainer.device
        is_warned = preemption.warned.is_set()
        if distributed.world_size > 1:  # they must all stop at the same step
            is_asked = step % STEPS_BETWEEN_BROADCASTS == 0
            is_warned = is_asked and distributed.broadcast(is_warned, device.type)
        is_due = is_warned or time.monotonic() - self._saved_at > SECONDS_BETWEEN_SAVES
        if is_due and distributed.is_main and loss.isfinite():
            self._save(generator_states(device), {"step": step, "epoch_loss": float(loss)})
        if is_warned:
            raise preemption.Preempted

    def _save(self, generators: dict[str, Tensor], position: dict[str, float]) -> None:
        """Those two are empty at an evaluation, where the history says how far it has got."""
        scaler = self.trainer.state.scaler.state_dict()
        state = {"history": self.history, "initial": self.initial, "scaler": scaler, **position}
        tensors = self.trainer.state.tensors() | generators
        checkpoint.save(self.folder, LAST, tensors, self.metadata | state)
        self._saved_at = time.monotonic()

    def _evaluate(self, training: Evaluation) -> None:
        row = {"epoch": self.epoch, **training, **self._measure(training["loss"])}
        self.history.append(row)
        if self.trainer.distributed.is_main:
            self._save({}, {})
            self._keep_if_best()

    def _measure(self, loss: float | None) -> dict[str, float | None]:
        method, augmenter = self.trainer.method, self.loader.augmenter
        extractor = FeatureExtractor.of(encoder_of(method), self.config, self.trainer.precision)
        splits = self.train, self.selection, self.corrupted
        method.eval()
        while True:
            try:
                parts = extractor, projector_of(method), augmenter, self.config
                metrics = measure_all(SelectionFeatures(*parts, *splits, loss), self.searched)
                method.train()
                return metrics
            except torch.OutOfMemoryError:
                if self.trainer.gpu_step == "plain":
                    raise
            self.trainer.fall_back("plain", "the graph's memory left too little for evaluation")

    def _keep_if_best(self) -> None:
        if best_evaluation(self.history, self.metric) is (row := self.history[-1]):
            encoder = encoder_of(self.trainer.method).stored_state()
            checkpoint.save(self.folder, BEST, encoder, self.metadata | {"evaluation": row})

    def _check_collapse(self) -> None:
        epoch, std = self.history[-1]["epoch"], self.history[-1]["embedding_std"]
        spread = std * math.sqrt(self.trainer.embedding_width)
        steps = epoch * self.schedule.steps_per_epoch
        had_time = steps >= max(GRACE_STEPS, self.schedule.steps / 4)
        is_over = 0 < steps == self.schedule.steps
        collapsed = (had_time and spread < COLLAPSED_SPREAD) or (is_over and spread < NO_SPREAD)
        if collapsed and len(self.selection) > 1:
            raise Diverged(f"the embeddings had collapsed at epoch {epoch} (std {std:.1e})")
        if is_over and steps >= STALL_STEPS:
            self._check_stall(self.history[-1:])
        elif had_time and len(self.history) > 1:
            self._check_stall(self.history[-2:])

    def _check_stall(self, rows: list[Evaluation]) -> None:
        method = self.trainer.method
        chance = method.chance_loss
        if chance and all(abs(row["loss"] - chance) < STALLED_WITHIN for row in rows):
            raise Diverged(
                f"the loss had stalled at {chance:.3f}, that of a uniform guess, at epoch "
                f"{rows[-1]['epoch']}. {method.stall_advice}".strip()
            )

    def _restore(self) -> None:
        tensors, stored = checkpoint.load(self.folder, LAST)
        changed = [k for k in changed_since(stored["settings"], self.config) if k not in LOCATIONS]
        if stored.get("init") != self.metadata["init"]:
            changed.append("model.init")
        if changed or stored["data"] != self.metadata["data"]:
            raise InputError(
                f"{self.folder} holds a trial that differs in {some(changed) or 'its data'}. "
                "Choose another folder."
            )
        history, is_evaluated = stored["history"], "step" not in stored
        best = best_evaluation(history, self.metric)
        if best and not (is_evaluated and best is history[-1]):
            checkpoint.load(self.folder, BEST)  # to see that it is whole, as it cannot be remade
        self.trainer.state.restore(tensors, stored["scaler"])
        self.history, self.initial = history, stored.get("initial")
        if not is_evaluated:
            self.epoch, steps = divmod(stored["step"], self.schedule.steps_per_epoch)
            generators = {k: v for k, v in tensors.items() if k in GENERATORS.values()}
            self._paused = EpochState(steps, stored["epoch_loss"], generators)
            return
        self.epoch = history[-1]["epoch"]
        if self.trainer.distributed.is_main:
            self._keep_if_best()  # a crash may have come between the two files
