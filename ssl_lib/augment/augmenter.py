"""Makes a batch's training views, by drawing and applying each transform in turn."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ssl_lib.augment.batch import Batch, Mixture
from ssl_lib.augment.transforms.base import Transform, ViewSpec
from ssl_lib.config.settings import Augment, Config
from ssl_lib.data.inputs.base import InputLayout
from ssl_lib.device.compile import compilable
from ssl_lib.device.upload import upload
from ssl_lib.models.backbone import input_layout
from ssl_lib.registry import TRANSFORMS

# These draw from one generator, in this order, and each takes the same numbers whatever its
# settings. Stored sweeps depend on that, so the list must not change. Every other transform is
# given a generator of its own.
SHARING_A_GENERATOR = (
    *("flip", "colour_jitter", "greyscale", "blur", "solarize"),
    *("depth_dropout", "crop", "masking", "mixing"),
)

AugmentParams = dict[str, Any]  # what each transform drew for one view, in the order of applying


@dataclass(frozen=True)
class Augmenter:
    settings: Augment
    inputs: InputLayout
    depth_dropout: float
    size: int
    views: int = 2  # of full size; any small crops follow them
    size_multiple: int = 1  # a ViT takes only whole patches

    @classmethod
    def of(cls, config: Config) -> "Augmenter":
        inputs, multiple = input_layout(config), config.model.architecture.load().size_multiple
        size, views = config.data.crop_size, config.ssl.num_views
        return cls(config.augment, inputs, config.depth.dropout, size, views, multiple)

    @property
    def crops(self) -> int:
        return self.views + self.settings.small_crops

    @property
    def small_crop_size(self) -> int:
        return self.in_whole_patches(self.size * self.settings.small_crop_size)

    @property
    def _reach(self) -> dict[str, int]:
        """How many of the first channels a transform is given, if it is not given all."""
        return {"colour": self.inputs.colour_channels, "bands": self.inputs.bands}

    def in_whole_patches(self, side: float) -> int:
        return self.size_multiple * max(1, round(side / self.size_multiple))

    def __call__(self, images: Tensor, aspects: np.ndarray, rng: np.random.Generator) -> Batch:
        """Independent views of images (N, C, S, S) in [0, 1], ready for the network."""
        params = [self.draw(rng, aspects, images.shape[-1], view) for view in range(self.crops)]
        return self.apply(repeat(images, self.crops), upload(params, images.device))

    def draw(
        self,
        rng: np.random.Generator,
        aspects: np.ndarray,
        source_size: int,
        number: int,
        recoloured: np.ndarray | bool = True,
    ) -> AugmentParams:
        """The host's half of one view. Colour transforms skip images that are not `recoloured`."""
        is_small = number >= self.views
        size = self.small_crop_size if is_small else self.size
        view = ViewSpec(
            number, size, is_small, source_size, aspects, self.inputs, self.depth_dropout
        )
        position = rng.bit_generator.state["state"]["state"]  # differs for each step and view
        generators = dict.fromkeys(SHARING_A_GENERATOR, rng)
        for name in TRANSFORMS.keys() - generators.keys():
            generators[name] = np.random.default_rng((position, zlib.crc32(name.encode())))

        drawn = {}
        for name, generator in generators.items():
            transform = TRANSFORMS[name]
            spec = replace(view, eligible=recoloured) if transform.effect in self._reach else view
            params = transform.draw(generator, self.settings, spec)
            drawn[name] = params if self._reach.get(transform.effect) != 0 else None
        return {name: drawn[name] for name in TRANSFORMS if drawn[name] is not None}

    def apply(self, sources: Iterable[Tensor], params: list[AugmentParams]) -> Batch:
        """The device's half. Each view is cut from its own source, as its uploaded params say."""
        keys, queries, mixtures = [], [], []
        for images, drawn in zip(sources, params, strict=True):
            steps = [(TRANSFORMS[name], each) for name, each in drawn.items()]
            key, query = augment(images, steps, self._reach)
            keys.append(key)
            queries.append(query)
            mixtures += [Mixture(x.partners, x.shares) for t, x in steps if t.effect == "mixing"]
        return Batch(keys[: self.views], queries, mixtures=mixtures)


@compilable
def augment(
    images: Tensor, steps: list[tuple[type[Transform], Any]], reach: dict[str, int]
) -> tuple[Tensor, Tensor]:
    """One view as a key, and as a query. They are the same tensor unless the query is mixed."""
    views = [images]
    for transform, params in steps:
        if transform.effect == "mixing":
            views = [views[0], transform.apply(views[-1], params)]
        elif 0 < (first := reach.get(transform.effect, 0)) < images.shape[1]:
            views = [
                torch.cat([transform.apply(view[:, :first], params), view[:, first:]], dim=1)
                for view in views
            ]
        else:
            views = [transform.apply(view, params) for view in views]
    views = [view.contiguous(memory_format=torch.channels_last) for view in views]
    return views[0], views[-1]
