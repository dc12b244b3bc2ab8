"""`load_encoder`: features of new images, prepared exactly as evaluation prepares its own."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice, repeat
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.random import default_rng
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor, nn

from ssl_lib.augment.evaluation_views import centre_view
from ssl_lib.config.pixel_format import PixelFormat
from ssl_lib.config.settings import Data, Depth
from ssl_lib.data.decode import Unreadable, resize_map, unit_range
from ssl_lib.data.formats.reading import Picture, read_header
from ssl_lib.data.survey import (
    NOTED,
    Surveyed,
    check_fit,
    describe_clipping,
    measure,
    share_outside,
)
from ssl_lib.device.precision import autocast
from ssl_lib.errors import InputError, StorageError
from ssl_lib.geometry.dpt_weights import DptWeights, find_weights
from ssl_lib.io.addresses import full_address, is_folder, read_file
from ssl_lib.pretrained.frozen import read_encoder
from ssl_lib.pretrained.preprocessing import Prepared
from ssl_lib.pretrained.stored import StoredEncoder

if TYPE_CHECKING:
    from ssl_lib.geometry.dpt import Dpt

AT_ONCE = 32
SAMPLED = 4  # of each call's images, to see whether they fit the scale
Source = str | os.PathLike[str] | Image.Image
log = logging.getLogger(__name__)


def load_encoder(
    path: str | os.PathLike[str],
    *,
    depth_model: str | os.PathLike[str] | None = None,
    backbone: str | None = None,
) -> "Encoder":
    """The encoder of an export, a trial, a sweep's best trial or a Hugging Face name.

    It is on the CPU, in evaluation mode. `depth_model` takes the place of the `depth.model` that it
    was trained with, and `backbone` that of its FILE.py:FUNCTION.
    """
    stored = read_encoder(path, backbone)
    changes = {"model": os.fspath(depth_model)} if depth_model else {}
    return Encoder(stored, stored.depth(**changes))


class Encoder(nn.Module):
    def __init__(self, stored: StoredEncoder, depth: Depth, precision: str = "fp32") -> None:
        super().__init__()
        self.backbone, self.width = stored.network(), stored.backbone.width
        self._inputs, self._has_depth = stored.inputs, stored.has_depth
        self.channels, self._settings = stored.inputs.channels, stored.settings
        self._preprocessing, self._precision = stored.preprocessing, precision
        self._depth, self._revision = depth, stored.metadata.get("depth_revision")
        self._needs_folder = stored.dpt_was_a_folder and depth.model == stored.depth().model
        self._dpt: Dpt | None = None
        self.eval()

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def on(self, device: torch.device) -> "Encoder":
        return self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, pixels: Tensor) -> Tensor:
        """(N, channels, H, W) → (N, width). Bands are standardised, and depth is in [0, 1]."""
        if pixels.ndim != 4 or pixels.shape[1] != self.channels:
            raise InputError(
                f"This encoder takes (N, {self.channels}, H, W), not {tuple(pixels.shape)}. Its "
                "`embed` prepares images, and their depth."
            )
        return self.backbone(pixels)

    def embed(self, images: Iterable[Source], depth: Iterable[ArrayLike] | None = None) -> Tensor:
        """(N, width), on the CPU, of paths or PIL images.

        An encoder with a depth channel estimates the depth, unless it is given a map of each
        image, of any size and scale, in which larger is nearer.
        """
        if depth is not None and not self._has_depth:
            raise InputError("depth is given, but this encoder has no depth channel.")
        sources = [images] if isinstance(images, str | os.PathLike | Image.Image) else [*images]
        maps = None if depth is None else [*map(checked_map, depth)]
        if maps is not None and len(maps) != len(sources):
            raise InputError(f"There are {len(sources)} images, but {len(maps)} depth maps.")
        pairs, seen = zip(sources, maps or repeat(None), strict=False), self._preprocessing
        if seen.pixels.low:
            warn_of_clipping(sources, seen.pixels)
        features = [torch.empty(0, self.width)]
        while some := list(islice(pairs, AT_ONCE)):
            batch = []
            for source, disparity in some:
                with naming(source):
                    picture = opened(source)
                    if not (seen.pixels.low or read_header(picture).is_8_bit):
                        seen = replace(seen, pixels=scale_of(sources, seen.pixels))
                    batch.append(seen(picture, disparity, self._dpt_size))
            features.append(self.of_prepared(batch))
        return torch.cat(features)

    def prepare(self, picture: Picture, disparity: np.ndarray | None) -> Prepared:
        return self._preprocessing(picture, disparity, self._dpt_size)

    @property
    def _dpt_size(self) -> int | None:
        return self._depth.input_size if self._has_depth else None

    @torch.no_grad()
    def of_prepared(self, prepared: list[Prepared]) -> Tensor:
        batch = {name: np.stack([each[name] for each in prepared]) for name in prepared[0]}
        view = torch.from_numpy(batch["pixels"]) if "pixels" in batch else self._centres(batch)
        was_training = self.training
        try:
            with autocast(self.device, self._precision):
                return self.eval()(view.to(next(self.parameters()))).float().cpu()
        finally:
            self.train(was_training)

    def _centres(self, batch: dict[str, np.ndarray]) -> Tensor:
        images = torch.from_numpy(batch["bands"].astype("f4")) / np.iinfo(batch["bands"].dtype).max
        if "for_dpt" in batch:
            maps = map(unit_range, self._estimator(self.device)(batch["for_dpt"]))
            batch["depth"] = np.stack([resize_map(each, images.shape[-1]) for each in maps])
        if "depth" in batch:
            images = torch.cat([images, torch.from_numpy(batch["depth"])[:, None]], dim=1)
        crop = self._preprocessing.crop_size, self._preprocessing.crop_fraction
        return centre_view(images.to(self.device), batch["aspect"], self._inputs, *crop)

    @cached_property
    def dpt_weights(self) -> DptWeights:
        if self._needs_folder and not is_folder(full_address(self._depth.model, "depth.model")):
            raise InputError(
                f"This encoder's DPT was in the folder {self._depth.model}, which is not there. "
                "Say where it is with --set depth.model=FOLDER, or load_encoder's depth_model."
            )
        weights = find_weights(self._depth.model)
        if (source := self._settings["depth.source"]) != "dpt":
            log.warning("This encoder was trained on the depth of %s, and is given DPT's.", source)
        elif self._revision == weights.commit != weights.revision:
            log.warning(
                "This encoder was trained on the wrong depth that ssl-sweep up to 0.2.0 got from "
                "%s, and is given the same. Train it again for true depth.",
                weights.name,
            )
            return weights.uncorrected()
        elif self._revision not in (None, weights.revision):
            log.warning("%s is not the DPT that this encoder was trained with.", weights.name)
        if weights.note and self._revision != weights.revision:
            log.warning("%s", weights.note)
        return weights

    def _estimator(self, device: torch.device) -> "Dpt":
        from ssl_lib.geometry.dpt import Dpt

        if self._dpt is None or self._dpt.device != device:
            self._dpt = Dpt(self.dpt_weights, device)
        return self._dpt


def opened(source: Source) -> Picture:
    if isinstance(source, Image.Image):
        return source
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"An image is a path or a PIL image, not a {type(source).__name__}.")
    return read_file(full_address(source, "images"))


@contextmanager
def naming(source: Source) -> Iterator[None]:
    try:
        yield
    except StorageError:
        raise
    except (Unreadable, OSError) as error:
        raise InputError(f"{source}: {getattr(error, 'strerror', None) or error}.") from None


def surveyed(sources: Sequence[Source], most: int | None = None) -> list[Surveyed]:
    """In a random order."""
    images = []
    for source in (sources[at] for at in default_rng(0).permutation(len(sources))[:most]):
        with naming(source):
            header = read_header(opened(source))
        images.append(Surveyed(str(source), header, partial(opened, source)))
    return images


def warn_of_clipping(sources: Sequence[Source], pixels: PixelFormat) -> None:
    """It refuses nothing, since a single image may rightly be all dark."""
    if (share := share_outside(pixels, surveyed(sources, SAMPLED))) > NOTED:
        log.warning("%s", describe_clipping(pixels, share))


def scale_of(sources: Sequence[Source], pixels: PixelFormat) -> PixelFormat:
    """For an encoder that has stored none, since it has only seen 8-bit images."""
    images = surveyed(sources)
    check_fit(pixels, {each.name: each.header for each in images})
    found, _ = measure(pixels, images, Data())
    log.warning(
        "This encoder has no scale for images of more than 8 bits, so these are read as %s. "
        "Features from another call may be on another scale.",
        found,
    )
    return found


def checked_map(depth: ArrayLike) -> np.ndarray:
    values = np.asarray(depth)
    if values.ndim != 2 or not values.size or not np.isfinite(values).all():
        raise InputError(f"A depth map is height × width and finite; one is {values.shape}.")
    return values
