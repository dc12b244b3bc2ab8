"""One encoder's fine-tuning for one task, within a sweep."""

from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ssl_lib.config.settings import Train
from ssl_lib.errors import Diverged
from ssl_lib.io.storage import Folder
from ssl_lib.train.history import BEST, LAST
from ssl_lib.transfer.spec import STATE, TransferSpec

if TYPE_CHECKING:
    from ssl_lib.pretrained.frozen import FrozenEncoder


@dataclass(frozen=True)
class TransferJob:
    spec: TransferSpec
    train: Train  # for its seed and its precision
    home: Folder  # the encoder's
    reference: "FrozenEncoder | None" = None  # without one, the encoder is that folder's best
    paused_at: int | None = None  # the epoch of an encoder that a promotion could replace

    @property
    def place(self) -> str:
        """Its folder within the encoder's.

        Other data or settings get another folder, so none is stale.
        """
        epoch = f"-epoch{self.paused_at}" * bool(self.paused_at)
        return f"transfer/{self.spec.name(self.train)}{epoch}"

    @property
    def folder(self) -> Folder:
        return self.home / self.place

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

        encoder = self.reference.read() if self.reference else read_encoder(self.home.path_of(BEST))
        with suppress(Diverged):  # its state says so
            list(
                FineTuning(self.spec, encoder, self.train, self.folder, torch.device(device)).run()
            )
        self.folder.delete(LAST)
