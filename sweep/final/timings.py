"""Times every evaluated encoder in one job, so that all are timed on one device, and alone."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from ssl_lib.config.architecture import Architecture
from ssl_lib.config.settings import Config
from ssl_lib.data.inputs.base import InputLayout
from ssl_lib.io.digests import digest
from ssl_lib.io.storage import Folder
from sweep.final.job import Job
from sweep.records.folder import TIMINGS

if TYPE_CHECKING:
    from ssl_lib.pretrained.frozen import FrozenEncoder


class Network(NamedTuple):
    """All that an encoder's time depends on."""

    architecture: Architecture
    channels: int
    side: int

    @classmethod
    def of_trial(cls, config: Config) -> "Network":
        channels = InputLayout.of(config).channels
        return cls(config.model.architecture, channels, config.data.crop_size)

    @classmethod
    def of_encoder(cls, encoder: "FrozenEncoder") -> "Network":
        return cls(encoder.architecture, encoder.channels, encoder.preprocessing.crop_size)

    @property
    def key(self) -> str:
        built = self.architecture
        return digest(built.name, built.arguments, built.digest, *self[1:])


@dataclass(frozen=True)
class TimingJob(Job):
    config: Config
    out: Folder
    networks: dict[str, Network]  # by the names of the candidates and the references

    @property
    def stored(self) -> dict[str, Any]:
        return self.out.read_json(TIMINGS) if self.out.has(TIMINGS) else {"networks": {}}

    @property
    def is_done(self) -> bool:
        return {each.key for each in self.networks.values()} <= self.stored["networks"].keys()

    @property
    def by_name(self) -> dict[str, dict[str, Any]]:
        measured = self.stored["networks"]
        return {
            name: {"backbone": each.architecture.name, "size": each.side}
            | measured.get(each.key, {})
            for name, each in self.networks.items()
        }

    def work(self, device: str) -> None:
        import torch

        from ssl_lib.device.precision import choose_precision
        from ssl_lib.encoders.timing import describe, measure

        on = torch.device(device)
        precision = choose_precision(self.config.train.precision, on)
        distinct = {each.key: each for each in self.networks.values()}
        networks = {key: measure(*each, on, precision) for key, each in distinct.items()}
        self.out.write_json(TIMINGS, {"device": describe(on, precision), "networks": networks})
