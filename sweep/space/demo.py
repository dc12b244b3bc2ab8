"""`--demo`: the same space, shrunk to minutes on two cores."""

from typing import Any

from ssl_lib.config.recipes import FOR_METHOD, RECIPES

RECIPE = "demo"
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
SCENES = {"data.classes": None, "depth.source": "scenes"}
# With the user's own images, estimating depth is the cost.
OWN_DATA = {"data.limit": 128, "depth.input_size": 256}
RUN_CAP, GRID_CAP = 6, 8
EARLY_TERMINATE = {"early_terminate.min_iter": 2, "early_terminate.eta": 3}


def demo_settings(source: str) -> dict[str, Any]:
    return SIZE | (SCENES if source == "scenes" else OWN_DATA)


def left_to_the_recipe(methods: list[str]) -> set[str]:
    """The keys whose fixed values suit a long run. Where they are swept, they stay swept."""
    return set(RECIPES[RECIPE]).union(*(FOR_METHOD.get((RECIPE, name), {}) for name in methods))


def demo_strategy(strategy: dict[str, Any]) -> dict[str, Any]:
    kept = {k: v for k, v in strategy.items() if not k.startswith(("early_terminate", "resources"))}
    prunes = any(name.startswith("early_terminate") for name in strategy)
    most = GRID_CAP if strategy.get("method") == "grid" else RUN_CAP
    run_cap = min(strategy.get("run_cap") or most, most)
    return kept | (EARLY_TERMINATE if prunes else {}) | {"run_cap": run_cap, "recipe": RECIPE}
