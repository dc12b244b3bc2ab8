"""One encoder's fine-tuning for one task, within a sweep."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ssl_lib.errors import Diverged
from ssl_lib.io.storage import Folder
from ssl_lib.train.history import BEST, LAST
from ssl_lib.transfer.spec import STATE, TransferSpec
from sweep.search.worker import TrialJob


@dataclass(frozen=True)
class TransferJob:
    spec: TransferSpec
    trial: TrialJob
    paused_at: int | None = None  # the epoch of an encoder that a promotion could replace

    @property
    def place(self) -> str:
        """Its folder within the encoder's.

        Other data or settings get another folder, so none is stale.
        """
        epoch = f"-epoch{self.paused_at}" * bool(self.paused_at)
        return f"transfer/{self.spec.name(self.trial.config.train)}{epoch}"

    @property
    def folder(self) -> Folder:
        return self.trial.folder / self.place

    @property
    def state(self) -> dict[str, Any]:
        waiting = {"status": "waiting", "history": [], "seconds": 0}
        return self.folder.read_json(STATE) if self.folder.has(STATE) else waiting

    @property
    def is_done(self) -> bool:
        return self.state["status"] in ("completed", "diverged")

    def run(self, device: str) -> None:
        import torch

        from ssl_lib.pretrained.frozen import read_encoder
        from ssl_lib.transfer.finetune import FineTuning

        encoder, train = read_encoder(self.trial.folder.path_of(BEST)), self.trial.config.train
        with suppress(Diverged):  # its state says so
            list(FineTuning(self.spec, encoder, train, self.folder, torch.device(device)).run())
        self.folder.delete(LAST)
