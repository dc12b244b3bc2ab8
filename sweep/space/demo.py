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
    "train.epochs": 6,
    "eval.every": 2,
    "eval.probe_epochs": 5,
}
HEAD_SIZE = {"ssl.options.hidden_dim": 512}  # of the built-in methods
# These let so short a run learn something. Where the space sweeps them, they stay swept.
TUNING = {
    "train.batch_size": 64,
    "augment.crop_min_area": 0.3,
    "augment.blur_prob": 0.0,
}
FOR_METHOD: dict[str, dict[str, Any]] = {
    "byol": {"train.lr": 2.0},
    "simsiam": {"train.lr": 0.2},
    "swav": {"train.lr": 4e-3, "ssl.options.prototypes": 100},
    "moco": {"train.lr": 0.12, "ssl.options.queue_size": 1024, "ssl.options.momentum": 0.9},
}
SCENES = {"data.classes": None, "depth.source": "scenes"}
# With the user's own images, estimating depth is the cost.
OWN_DATA = {"data.limit": 128, "depth.input_size": 256}
RUN_CAP, GRID_CAP = 6, 8
EARLY_TERMINATE = {"early_terminate.min_iter": 2, "early_terminate.eta": 3}


def demo_settings(swept: set[str], source: str, methods: list[str]) -> dict[str, Any]:
    size, tuning = dict(SIZE), dict(TUNING)
    if all(name in FOR_METHOD for name in methods):
        size |= HEAD_SIZE
        for name in methods:
            tuning |= FOR_METHOD[name]
        if len(methods) > 1:  # each keeps its own rate
            del tuning["train.lr"]
    tuning = {name: value for name, value in tuning.items() if name not in swept}
    return size | tuning | (SCENES if source == "scenes" else OWN_DATA)


def demo_strategy(strategy: dict[str, Any]) -> dict[str, Any]:
    kept = {k: v for k, v in strategy.items() if not k.startswith(("early_terminate", "resources"))}
    prunes = any(name.startswith("early_terminate") for name in strategy)
    most = GRID_CAP if strategy.get("method") == "grid" else RUN_CAP
    run_cap = min(strategy.get("run_cap") or most, most)
    return kept | (EARLY_TERMINATE if prunes else {}) | {"run_cap": run_cap}
