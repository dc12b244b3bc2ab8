"""DPT (Ranftl et al., 2021, arXiv:2103.13413) as a function from images to relative disparity."""

from pathlib import Path

import numpy as np
import torch
import transformers
from transformers import DPTForDepthEstimation, DPTImageProcessor

from ssl_lib.device.precision import autocast, choose_precision
from ssl_lib.errors import InputError, some
from ssl_lib.geometry.dpt_weights import DptWeights

# The first fusion layer has no skip input, so the released weights leave these out.
NEVER_USED = "neck.fusion_stage.layers.0.residual_layer1."
BATCH_SIZE = {"cpu": 4, "cuda": 16}


class Dpt:
    def __init__(self, weights: DptWeights, device: torch.device) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        name, revision = weights.name, None if Path(weights.name).is_dir() else weights.revision
        model, loaded = DPTForDepthEstimation.from_pretrained(
            name, revision=revision, dtype=torch.float32, output_loading_info=True
        )
        if missing := sorted(key for key in loaded["missing_keys"] if NEVER_USED not in key):
            raise InputError(f"depth.model: {name} has no weights for {some(missing)}.")
        processor = DPTImageProcessor.from_pretrained(name, revision=revision)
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
        """(N, S, S, 3) uint8 → (N, S, S) float32, of any scale, larger being nearer."""
        uploaded = torch.tensor(images, device=self.device)
        for precision in dict.fromkeys([self.precision, "fp32"]):  # fp16 overflows at 65,504
            batches = uploaded.split(BATCH_SIZE[self.device.type])
            maps = torch.cat([self._estimate(batch, precision) for batch in batches])
            if maps.isfinite().all():  # the host waits for the GPU once a call
                return maps.cpu().numpy()
        raise InputError("depth.model gives values that are not finite; its weights are broken.")

    def _estimate(self, images: torch.Tensor, precision: str) -> torch.Tensor:
        pixels = (images.permute(0, 3, 1, 2) / 255 - self.mean) / self.std
        with autocast(self.device, precision):
            features = self.model(pixels).predicted_depth
        return self.head([each.float() for each in features])
