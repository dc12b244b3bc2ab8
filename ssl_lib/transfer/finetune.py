"""Fine-tunes an encoder and tests it, from the start or from where it stopped.

Each step's images and draws follow from the seed and the step. Nothing is chosen on the test
images: they are scored once, with the last step's weights.
"""

import logging
import math
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
import torch

from ssl_lib.config.settings import Train
from ssl_lib.device.precision import choose_precision
from ssl_lib.device.seeding import seeded
from ssl_lib.errors import Diverged, InputError, some
from ssl_lib.io import checkpoint
from ssl_lib.io.heartbeat import beat, beating
from ssl_lib.io.storage import Folder
from ssl_lib.pretrained.stored import StoredEncoder
from ssl_lib.train.history import LAST
from ssl_lib.train.optimizer_state import OptimizerState
from ssl_lib.transfer.data.sources import read_benchmark
from ssl_lib.transfer.fcn import Fcn
from ssl_lib.transfer.network import Network
from ssl_lib.transfer.picture import SHOWN, predictions_png
from ssl_lib.transfer.rcnn import Rcnn
from ssl_lib.transfer.recipes import FcnRecipe, RcnnRecipe
from ssl_lib.transfer.scoring.figures import figures_of
from ssl_lib.transfer.spec import FORMAT, PICTURE, STATE, TransferSpec

WEIGHT_DECAY, WARM_UP = 1e-4, 1000  # steps, or a tenth of a shorter run
CHECKPOINTS, MOST_STEPS_BETWEEN = 5, 1000
ORDER, AUGMENTATION, SAMPLING = range(3)  # independent random streams
log = logging.getLogger(__name__)


class FineTuning:
    def __init__(
        self,
        spec: TransferSpec,
        encoder: StoredEncoder,
        train: Train,
        folder: Folder,
        device: torch.device,
    ) -> None:
        """Of `train`, only the seed and the precision count."""
        self.task, self.recipe, self.seed = spec.task, spec.recipe, train.seed
        self.folder, self.device = folder, device
        self.state = self.check_folder(spec, encoder, train, folder)
        self.benchmark = read_benchmark(spec.source, self.task, spec.limit)
        empty = set(spec.empty)
        self.photos = [x for n, x in enumerate(self.benchmark.train) if n not in empty]

        precision = choose_precision(train.precision, device)
        with seeded(self.seed, torch.device("cpu")):
            self.network = self._network(encoder.without_depth(), precision)
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimizer_state = OptimizerState(
            self.network, Train(weight_decay=WEIGHT_DECAY), device, precision
        )
        name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
        self.ran_on = {"device": name, "precision": precision}
        if self.state["status"] == "running":
            self._restore()

    @staticmethod
    def check_folder(
        spec: TransferSpec, encoder: StoredEncoder, train: Train, folder: Folder
    ) -> dict[str, Any]:
        """Returns the folder's state, or a new one if there is nothing in it to lose."""
        terms = spec.terms(train) | {"encoder": encoder.without_depth().digest}
        new = {
            "format": FORMAT,
            "status": "running",
            "terms": terms,
            "encoder": encoder.path,
            "depth": "zero" if encoder.settings["depth.channel"] else "none",
            "data": {"source": spec.source, **spec.data},
            "history": [],
            "seconds": 0.0,
        }
        if not folder.has(STATE):
            if theirs := [name for name in (LAST, PICTURE) if folder.has(name)]:
                raise InputError(f"--out: {folder} has {some(theirs)}, which would be overwritten.")
            return new
        state = folder.read_json(STATE)
        if not isinstance(state, dict) or state.get("format") != FORMAT or "terms" not in state:
            raise InputError(f"--out: {folder.path_of(STATE)} is not from this ssl-sweep.")
        changed = [name for name in terms if state["terms"].get(name) != terms[name]]
        if changed and (state["status"] == "completed" or folder.has(LAST)):
            raise InputError(
                f"--out: {folder} holds a fine-tuning that differs in its {some(changed)}. "
                "Choose another."
            )
        return new if changed else state

    @property
    def step(self) -> int:
        return self.state["history"][-1]["step"] if self.state["history"] else 0

    def run(self) -> Iterator[dict[str, Any]]:
        """Yields a row of the history at each checkpoint. `state` then has the figures."""
        if self.state["status"] == "running":
            self._clock = time.monotonic()
            self._store(ran_on=self.ran_on)
            try:
                yield from self._train()
                self._store(status="completed", figures=self._test())
            except Diverged as error:
                self._store(status="diverged", reason=str(error))
                self.folder.delete(LAST)
            except torch.OutOfMemoryError:
                raise MemoryError(
                    f"The GPU is out of memory with {self.recipe.images_at_once} images at once. "
                    "Lower transfer.images_at_once."
                ) from None
        if self.state["status"] == "diverged":
            raise Diverged(self.state["reason"])

    def _network(self, encoder: StoredEncoder, precision: str) -> Network:
        parts, recipe = (
            (encoder.network(), encoder.backbone.width, len(self.benchmark.classes)),
            self.recipe,
        )
        if isinstance(recipe, FcnRecipe):
            return Fcn(*parts, recipe, precision)
        assert isinstance(recipe, RcnnRecipe)
        return Rcnn(*parts, recipe, precision, masks=self.task == "instance")

    def _train(self) -> Iterator[dict[str, Any]]:
        steps, losses = self.recipe.steps, []
        every = min(MOST_STEPS_BETWEEN, math.ceil(steps / CHECKPOINTS))
        self.network.train()
        for step, examples in self._batches():
            beat()
            losses.append(self._learn(examples, step))
            if not math.isfinite(losses[-1]):
                raise Diverged(f"the loss became {losses[-1]} at step {step + 1}")
            if (step + 1) % every == 0 or step + 1 == steps:
                row = {"step": step + 1, "loss": sum(losses) / len(losses), "lr": self.lr(step)}
                history, losses = [*self.state["history"], row], []
                metadata = {"history": history, "scaler": self.optimizer_state.scaler.state_dict()}
                metadata["terms"] = self.state["terms"]
                checkpoint.save(self.folder, LAST, self.optimizer_state.tensors(), metadata)
                self._store(history=history)
                yield row

    def lr(self, step: int) -> float:
        warmth = min(1, (step + 1) / min(WARM_UP, self.recipe.steps / 10))
        return self.recipe.lr * warmth * self.network.decay(step / self.recipe.steps)

    def _learn(self, examples: list[Any], step: int) -> float:
        total, at_once = 0.0, self.recipe.images_at_once
        self.optimizer_state.optimizer.zero_grad()
        with seeded(int(self._rng(SAMPLING, step).integers(2**32)), self.device):
            for start in range(0, len(examples), at_once):
                part = examples[start : start + at_once]
                loss = self.network.loss(part) * len(part) / len(examples)
                self.optimizer_state.scaler.scale(loss).backward()
                total += loss.item()
        self.optimizer_state.step(self.lr(step), step / self.recipe.steps)
        return total

    def _batches(self) -> Iterator[tuple[int, list[Any]]]:
        """Each step's examples, which threads prepare while the previous step is trained."""
        size, count = self.recipe.batch_size, len(self.photos)
        order = lru_cache(2)(lambda epoch: self._rng(ORDER, epoch).permutation(count))

        def begin(step: int) -> list[Future[Any]]:
            numbers = range(step * size, (step + 1) * size)
            photos = {n: self.photos[order(n // count)[n % count]] for n in numbers}
            make = self.network.example
            return [pool.submit(make, x, self._rng(AUGMENTATION, n)) for n, x in photos.items()]

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            coming = begin(self.step)
            for step in range(self.step, self.recipe.steps):
                ready, coming = coming, begin(step + 1)
                yield step, [each.result() for each in ready]

    @torch.no_grad()
    def _test(self) -> dict[str, float]:
        self.network.eval()
        first, rest = self.benchmark.test[:SHOWN], self.benchmark.test[SHOWN:]
        shown = [self.network.predict(photo.image()) for photo in first]
        self.folder.write(PICTURE, predictions_png(self.benchmark, self.task, shown))
        others = (self.network.predict(photo.image()) for photo in beating(rest))
        return figures_of(self.benchmark, self.task, chain(shown, others))

    def _rng(self, stream: int, number: int) -> np.random.Generator:
        return np.random.default_rng((self.seed, stream, number))

    def _store(self, **news: Any) -> None:
        before, self._clock = self._clock, time.monotonic()
        self.state |= news | {"seconds": self.state["seconds"] + self._clock - before}
        self.folder.write_json(STATE, self.state)

    def _restore(self) -> None:
        """The checkpoint is written before the state, so its own history is the one that counts."""
        had_begun, self.state["history"] = bool(self.state["history"]), []
        try:
            if had_begun or self.folder.has(LAST):
                tensors, metadata = checkpoint.load(self.folder, LAST)
                self.optimizer_state.restore(tensors, metadata["scaler"])
                self.state["history"] = metadata["history"]
        except checkpoint.Damaged as error:
            log.warning("%s The fine-tuning starts again.", error)
            if self.folder.has(LAST):
                self.folder.rename(LAST, f"{LAST}.damaged")
