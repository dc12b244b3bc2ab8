"""DPT (Ranftl et al., 2021, arXiv:2103.13413) as a function from images to relative disparity."""

from functools import partial

import numpy as np
import torch
import transformers
from safetensors import SafetensorError
from torch import Tensor
from torch.nn.functional import interpolate, pad
from transformers import DPTForDepthEstimation, DPTImageProcessor

from ssl_lib.device.precision import autocast, choose_precision
from ssl_lib.errors import InputError, some
from ssl_lib.geometry.dpt_weights import DptWeights

# The first fusion layer has no skip input, so the released weights leave these out.
NEVER_USED = "neck.fusion_stage.layers.0.residual_layer1."
BATCH_SIZE = {"cpu": 4, "cuda": 16}
# A map's distances are clamped at this quantile of its positive ones. The head's last ReLU can give
# 0 or nearly so, whose reciprocal would flatten the rest of the map.
NEAREST = 0.005


class Dpt:
    def __init__(self, weights: DptWeights, device: torch.device) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.name, self.usage, location = weights.name, weights.usage, weights.location()
        try:
            model, loaded = DPTForDepthEstimation.from_pretrained(
                **location, dtype=torch.float32, output_loading_info=True
            )
        except (OSError, ValueError, RuntimeError, SafetensorError) as error:
            raise InputError(f"depth.model: {self.name} cannot be loaded: {error}") from None
        if missing := sorted(key for key in loaded["missing_keys"] if NEVER_USED not in key):
            raise InputError(f"depth.model: {self.name} has no weights for {some(missing)}.")
        if model.config.is_hybrid:  # which would otherwise take only the size that it has learnt
            embeddings = model.dpt.embeddings
            embeddings.forward = partial(embeddings.forward, interpolate_pos_encoding=True)
        processor = DPTImageProcessor.from_pretrained(**location)
        self.mean, self.std = (
            torch.tensor(values, device=device).view(-1, 1, 1)
            for values in (processor.image_mean, processor.image_std)
        )
        self.device, self.precision = device, choose_precision("auto", device)
        self.model = model.eval().to(device)
        # The head runs in float32: bf16 has 8 significant bits, and would band the 16-bit maps.
        self.head, self.model.head = self.model.head, torch.nn.Identity()

    @torch.inference_mode()
    def __call__(self, images: np.ndarray) -> np.ndarray:
        """(N, S, S, 3) uint8 → square float32 maps, of any scale, larger being nearer."""
        uploaded = torch.tensor(images, device=self.device)
        for precision in dict.fromkeys([self.precision, "fp32"]):  # fp16 overflows at 65,504
            batches = uploaded.split(BATCH_SIZE[self.device.type])
            maps = torch.cat([self._estimate(batch, precision) for batch in batches])
            if maps.isfinite().all():  # the host waits for the GPU once a call
                return maps.cpu().numpy()
        raise InputError("depth.model gives values that are not finite; its weights are broken.")

    def _estimate(self, images: Tensor, precision: str) -> Tensor:
        pixels = self._prepared(images)
        side = pixels.shape[-1]
        before, after = margins(side, self.usage.pad_multiple)
        with autocast(self.device, precision):
            padded = pad(pixels, (before, after) * 2) if after else pixels
            features = self.model(padded).predicted_depth
        maps = self.head([each.float() for each in features])
        maps = as_disparity(maps) if self.usage.gives_distance else maps
        if not after:
            return maps
        maps = interpolate(maps[:, None], before + side + after, mode="bicubic")[:, 0]
        return maps[:, before:-after, before:-after]

    def _prepared(self, images: Tensor) -> Tensor:
        """As its `DPTImageProcessor` has them before it pads them, but without leaving the GPU."""
        pixels, multiple = images.permute(0, 3, 1, 2) / self.usage.white, self.usage.resize_multiple
        if (side := pixels.shape[-1]) % multiple:
            side = max(1, round(side / multiple)) * multiple
            pixels = interpolate(pixels, side, mode="bicubic", antialias=True)
        return (pixels - self.mean) / self.std if self.usage.is_normalized else pixels


def margins(side: int, multiple: int) -> tuple[int, int]:
    """The padding before and after, which centres a side in the next multiple."""
    total = -side % multiple
    return total // 2, total - total // 2


def as_disparity(distance: Tensor) -> Tensor:
    positive = distance.masked_fill(distance <= 0, torch.nan).flatten(1)
    nearest = positive.nanquantile(NEAREST, dim=1).nan_to_num(1.0)
    return 1 / distance.maximum(nearest.view(-1, 1, 1))
