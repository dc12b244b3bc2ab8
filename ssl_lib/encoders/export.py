"""Writes an encoder's weights and `config.json` as timm reads them."""

from typing import Any

from ssl_lib.encoders.stored import EXPORTED, StoredEncoder
from ssl_lib.io.storage import Folder
from ssl_lib.train import checkpoint

TIMM_CONFIG = "config.json"


def write_export(target: Folder, encoder: StoredEncoder) -> None:
    target.write_json(TIMM_CONFIG, timm_config(encoder))
    checkpoint.save(target, EXPORTED, encoder.tensors, encoder.metadata)


def timm_config(encoder: StoredEncoder) -> dict[str, Any]:
    """Its `architecture` is null for a backbone that timm does not have."""
    settings, inputs, depth = encoder.settings, encoder.inputs, encoder.depth()
    of_depth = {"source", "model", "input_size"} if depth.source == "dpt" else {"source"}
    side = settings["data.crop_size"]
    return {
        "architecture": encoder.backbone.timm_name,
        "num_classes": 0,
        "model_args": {"in_chans": inputs.channels, **encoder.backbone.timm_arguments},
        "pretrained_cfg": {
            "input_size": [inputs.channels, side, side],
            "crop_pct": settings["eval.crop_fraction"],
            "crop_mode": "center",
            "interpolation": "bilinear",
            "mean": inputs.mean,
            "std": inputs.std,
            "num_classes": 0,
            "first_conv": None,  # or timm would draw a four-channel stem afresh
        },
        "depth": depth.model_dump(include=of_depth) if encoder.has_depth else None,
    }
