"""`export`: a trial's encoder as other libraries read it, with its card."""

from typing import Any

import yaml

from ssl_lib.augment.pixels import IMAGENET_MEAN, IMAGENET_STD
from ssl_lib.config.keys import nest
from ssl_lib.encoders.stored import EXPORTED, StoredEncoder, read_encoder
from ssl_lib.errors import InputError, some
from ssl_lib.io.storage import Folder
from ssl_lib.train import checkpoint
from ssl_lib.train.history import BEST
from sweep.records.trials import finished_trial, trial_folder
from sweep.report.card import model_card
from sweep.report.stored import StoredSweep
from sweep.terminal import note, say

TIMM_CONFIG, CARD, SETTINGS = "config.json", "README.md", "settings.yaml"
FILES = (EXPORTED, TIMM_CONFIG, CARD, SETTINGS)


def export(out: str, to: str, trial: str | None, rgb: bool, overwrite: bool) -> None:
    sweep, target = StoredSweep(Folder.for_reading(out, "OUT")), Folder.for_writing(to, "--to")
    record = finished_trial(sweep.out, sweep.records, sweep.metric, trial)
    if not overwrite and (present := [name for name in FILES if target.has(name)]):
        raise InputError(
            f"--to: {target} has {some(present)} already. Choose another, or add --overwrite."
        )
    encoder = read_encoder(trial_folder(sweep.out, record.trial).path_of(BEST))
    encoder = encoder.without_depth() if rgb else encoder

    target.write(CARD, model_card(sweep, record, encoder.channels).encode())
    target.write_json(TIMM_CONFIG, timm_config(encoder))
    settings = yaml.safe_dump(nest(record.settings), sort_keys=False, allow_unicode=True)
    target.write(SETTINGS, settings.encode())
    checkpoint.save(target, EXPORTED, encoder.tensors, encoder.metadata)

    if trial is None and not sweep.is_complete:
        note("The search has not finished, so its best trial may still change.")
    inputs = "RGB and depth (--rgb drops the depth)" if encoder.channels == 4 else "RGB"
    say("Encoder", f"trial {record.trial}: {record.settings['model.backbone']} on {inputs}")
    say("Files", f"{target} ({', '.join(FILES)})", "bold green")


def timm_config(encoder: StoredEncoder) -> dict[str, Any]:
    settings, channels, depth = encoder.settings, encoder.channels, encoder.depth
    mean, std = list(IMAGENET_MEAN), list(IMAGENET_STD)
    of_depth = depth.model_dump(
        include={"source", *("model", "input_size") * (depth.source == "dpt")}
    )
    return {
        "architecture": settings["model.backbone"],
        "num_classes": 0,
        "model_args": {"in_chans": channels},
        "pretrained_cfg": {
            "input_size": [channels, settings["data.crop_size"], settings["data.crop_size"]],
            "crop_pct": settings["eval.crop_fraction"],
            "crop_mode": "center",
            "interpolation": "bilinear",
            "mean": [*mean, 0.0][:channels],
            "std": [*std, 1.0][:channels],
            "num_classes": 0,
            "first_conv": None,  # or timm would draw a four-channel stem afresh
        },
        "depth": of_depth if channels == 4 else None,
    }
