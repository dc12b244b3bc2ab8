"""Writes an encoder as timm reads it, or as transformers does if it came from there."""

import json
from typing import Any

from PIL import Image

from ssl_lib.io import checkpoint
from ssl_lib.io.encoder_files import EXPORTED
from ssl_lib.io.hub import CONFIG, PREPROCESSOR
from ssl_lib.io.storage import Folder
from ssl_lib.pretrained.stored import StoredEncoder

Json = dict[str, Any]


def write_export(target: Folder, encoder: StoredEncoder) -> None:
    for name, content in config_files(encoder).items():
        target.write_json(name, content)
    checkpoint.save(target, EXPORTED, encoder.tensors, encoder.metadata)


def config_files(encoder: StoredEncoder) -> dict[str, Json]:
    if encoder.architecture.library != "transformers":
        return {CONFIG: timm_config(encoder)}
    config = json.loads(encoder.architecture.arguments) | {"num_channels": encoder.inputs.channels}
    config |= {"depth": depth_of(encoder)} if encoder.has_depth else {}
    return {CONFIG: config | pixels_of(encoder), PREPROCESSOR: image_processor(encoder)}


def timm_config(encoder: StoredEncoder) -> Json:
    """Its `architecture` is null for a backbone that timm does not have."""
    inputs, seen = encoder.inputs, encoder.preprocessing
    return {
        "architecture": encoder.backbone.timm_name,
        "num_classes": 0,
        "model_args": {"in_chans": inputs.channels, **encoder.backbone.timm_arguments},
        "pretrained_cfg": {
            "input_size": [inputs.channels, seen.crop_size, seen.crop_size],
            "crop_pct": seen.crop_fraction,
            "crop_mode": "center",
            "interpolation": "bilinear",
            "mean": inputs.mean,
            "std": inputs.std,
            "num_classes": 0,
            "first_conv": None,  # or timm would draw a four-channel stem afresh
            **(seen.makers["timm"] if seen.makers else {}),
        },
        "depth": depth_of(encoder),
        **pixels_of(encoder),
    }


def image_processor(encoder: StoredEncoder) -> Json:
    """A download's own, or the one of transformers' that resizes, crops and standardises."""
    inputs, seen = encoder.inputs, encoder.preprocessing
    if seen.makers:
        return seen.makers["transformers"]
    return {
        "image_processor_type": "BitImageProcessor",
        "size": {"shortest_edge": round(seen.crop_size / seen.crop_fraction)},
        "crop_size": {"height": seen.crop_size, "width": seen.crop_size},
        "resample": Image.Resampling.BILINEAR,
        "image_mean": inputs.mean[: inputs.bands],
        "image_std": inputs.std[: inputs.bands],
    }


def pixels_of(encoder: StoredEncoder) -> Json:
    """The bands and the scale, which no other library knows to apply."""
    pixels = encoder.preprocessing.pixels.as_json()
    return {"pixels": pixels} if pixels else {}


def depth_of(encoder: StoredEncoder) -> Json | None:
    if not encoder.has_depth:
        return None
    depth = encoder.depth()
    of_depth = {"source", "model", "input_size"} if depth.source == "dpt" else {"source"}
    return depth.model_dump(include=of_depth)
