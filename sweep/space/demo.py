"""`--demo`: the same space, shrunk to minutes on two cores."""

from typing import Any

# These set the cost, so they are fixed even where the space sweeps them.
SIZE = {
    "data.source": "scenes",
    "data.unlabelled": None,
    "data.limit": 1280,
    "data.image_size": 40,
    "data.crop_size": 32,
    "model.backbone": "resnet18",
    "ssl.options.hidden_dim": 512,
    "train.epochs": 6,
    "eval.every": 2,
}
# These let so short a run learn something. Where the space sweeps them, they stay swept.
TUNING = {
    "train.batch_size": 64,
    "train.lr": 2.0,
    "augment.crop_min_area": 0.3,
    "augment.hue": 0.5,
    "augment.greyscale_prob": 0.5,
    "augment.blur_prob": 0.0,
}
# With the user's own images, estimating depth is the cost.
OWN_DATA = {"data.limit": 128, "depth.input_size": 256}
RUN_CAP = 6
EARLY_TERMINATE = {"early_terminate.min_iter": 2, "early_terminate.eta": 3}


def demo_settings(swept: set[str], source: str) -> dict[str, Any]:
    tuning = {name: value for name, value in TUNING.items() if name not in swept}
    return SIZE | tuning | ({"depth.source": "scenes"} if source == "scenes" else OWN_DATA)


def demo_strategy(strategy: dict[str, Any]) -> dict[str, Any]:
    kept = {k: v for k, v in strategy.items() if not k.startswith(("early_terminate", "resources"))}
    prunes = any(name.startswith("early_terminate") for name in strategy)
    run_cap = min(strategy.get("run_cap") or RUN_CAP, RUN_CAP)
    return kept | (EARLY_TERMINATE if prunes else {}) | {"run_cap": run_cap}
