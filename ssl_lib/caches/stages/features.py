"""A frozen encoder's features of each image: a teacher's, or a reference's."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from ssl_lib.caches.stages.base import read_verified
from ssl_lib.caches.stages.corrupted_depth import CachedCopy, read_copies
from ssl_lib.caches.stages.dpt_depth import FLOPS_PER_PIXEL
from ssl_lib.caches.stages.method_stage import MethodStage
from ssl_lib.config.settings import Config
from ssl_lib.data.decode import decode
from ssl_lib.data.inputs.rgb import RGB
from ssl_lib.data.items import Item
from ssl_lib.errors import error_context
from ssl_lib.io.storage import Folder

if TYPE_CHECKING:
    import torch

    from ssl_lib.pretrained.frozen import FrozenEncoder
    from ssl_lib.pretrained.preprocessing import Prepared

TEACHER = "ssl.options.teacher"
AT_ONCE = {"cpu": 16, "cuda": 128}


@dataclass(frozen=True)
class FeatureStage(MethodStage):
    """A teacher that is also a reference has one cache, since the key holds only the encoder."""

    name = "features"
    actor_name = "EncoderActor"
    depends_on = (TEACHER, "ssl.options.teacher_mode", "train.precision")
    network_shard: ClassVar = {"cpu": 64, "cuda": 256}

    encoder: "FrozenEncoder"
    shape: tuple[int, ...]
    flops_per_image: float

    @classmethod
    def of(cls, cache: Folder, config: Config) -> Self:
        return cls.of_encoder(cache, teacher_of(config), config.train.precision)

    @classmethod
    def settings_for(cls, config: Config) -> dict[str, Any]:
        return teacher_of(config).identity | {"precision": config.train.precision}

    @classmethod
    def of_encoder(cls, cache: Folder, encoder: "FrozenEncoder", precision: str, **of: Any) -> Self:
        """`of` describes the images, if their keys alone do not."""
        kind = encoder.architecture.load()
        flops = kind.cost.flops_per_pixel * encoder.preprocessing.crop_size**2
        flops += FLOPS_PER_PIXEL * (dpt_size(encoder) or 0) ** 2
        settings = {"version": cls.version, **encoder.identity, "precision": precision, **of}
        return cls(cls.shards_in(cache, settings), encoder, (kind.width,), flops)

    @property
    def item_bytes(self) -> float:
        seen = self.encoder.preprocessing
        return 4 * RGB.channels * max(seen.image_size, dpt_size(self.encoder) or 0) ** 2

    def inputs(self, items: list[Item]) -> Any:
        are_copies = isinstance(items[0].origin, CachedCopy)
        contents = read_copies(items) if are_copies else map(read_verified, items)
        prepare, for_dpt = self.encoder.preprocessing, dpt_size(self.encoder)
        return [prepare(decode(content), dpt_size=for_dpt) for content in contents]

    def load(self, device: "torch.device") -> Any:
        from ssl_lib.device.precision import choose_precision
        from ssl_lib.pretrained.encoder import Encoder

        stored, precision = self.encoder.read(), self.shards.settings["precision"]
        return Encoder(stored, stored.depth(), choose_precision(precision, device)).on(device)

    def compute(self, items: list[Item], inputs: "list[Prepared]", model: Any) -> np.ndarray:
        size = AT_ONCE[model.device.type]
        batches = (inputs[start : start + size] for start in range(0, len(inputs), size))
        return np.concatenate([model.of_prepared(batch).numpy() for batch in batches])


def teacher_of(config: Config) -> "FrozenEncoder":
    from ssl_lib.pretrained.frozen import find_encoder

    with error_context(TEACHER):
        return find_encoder(config.ssl.options.teacher).with_estimated_depth()  # type: ignore[attr-defined]


def dpt_size(encoder: "FrozenEncoder") -> int | None:
    has_depth = encoder.channels > RGB.channels
    return encoder.metadata["settings"]["depth.input_size"] if has_depth else None
