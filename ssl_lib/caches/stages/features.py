"""A frozen encoder's features of each image: a teacher's, or a reference's."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from ssl_lib.caches.stages.base import read_image, read_verified
from ssl_lib.caches.stages.corrupted_depth import CachedCopy, read_copies
from ssl_lib.caches.stages.dpt_depth import FLOPS_PER_PIXEL
from ssl_lib.caches.stages.method_stage import MethodStage
from ssl_lib.config.pixel_format import PHOTOS
from ssl_lib.config.settings import Config
from ssl_lib.data.decode import Unreadable
from ssl_lib.data.formats.reading import Picture
from ssl_lib.data.items import Item
from ssl_lib.errors import InputError, error_context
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
        return 4 * seen.pixels.channels * max(seen.image_size, dpt_size(self.encoder) or 0) ** 2

    def inputs(self, items: list[Item]) -> Any:
        prepare, for_dpt = self.encoder.preprocessing, dpt_size(self.encoder)
        pictures: Iterable[Picture]
        if isinstance(items[0].origin, CachedCopy):
            pictures = read_copies(items)
        else:  # an encoder with no pixel format of its own sees the RGB of the data set's
            pictures = map(read_image if prepare.pixels == PHOTOS else read_verified, items)
        prepared = []
        for item, picture in zip(items, pictures, strict=True):
            try:
                prepared.append(prepare(picture, dpt_size=for_dpt))
            except Unreadable as error:
                raise InputError(
                    f"{self.encoder.weights} cannot read {item.name}: {error}."
                ) from None
        return prepared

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
    return encoder.metadata["settings"]["depth.input_size"] if encoder.has_depth else None
