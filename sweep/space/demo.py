"""`--demo`: the same space, shrunk to minutes on two cores."""

from typing import Any

from ssl_lib.config.corruptions import corruptions_named
from ssl_lib.config.recipes import FOR_METHOD, RECIPES
from ssl_lib.transfer.recipes import TASKS

RECIPE = "demo"
# These set the cost, so they are fixed even where the space sweeps them.
SIZE = {
    "data.source": "scenes",
    "data.unlabelled": None,
    "data.limit": 512,
    "data.image_size": 40,
    "model.backbone": "resnet18",
    "train.epochs": 9,
    "eval.every": 3,
    "eval.probe_epochs": 5,
    "eval.severities": (1, 3, 5),
    "eval.corrupted_images": 60,
    "eval.imagenet_c": None,
    "eval.imagenet_3dcc": None,
}
SCENES = {"data.classes": None, "depth.source": "scenes", "data.crop_size": 16}
# With the user's own images, estimating depth is the cost.
OWN_DATA = {
    "data.limit": 128,
    "data.crop_size": 32,
    "depth.input_size": 256,
    "eval.corrupted_images": 10,
}
TRANSFER = {
    "transfer.steps": 100,
    **{
        f"transfer.{name}": None for name in ("batch_size", "images_at_once", "lr", "size", "limit")
    },
}
SEEDS = 3
CORRUPTIONS = ("gaussian_noise", "defocus_blur", "fog_3d", "low_light")
RUN_CAP, GRID_CAP = 6, 8
EARLY_TERMINATE = {"early_terminate.min_iter": 3, "early_terminate.eta": 3}


def demo_settings(source: str, fixed: dict[str, Any]) -> dict[str, Any]:
    final: dict[str, Any] = {"eval.seeds": min(fixed.get("eval.seeds", SEEDS), SEEDS)}
    if asked := corruptions_named(fixed.get("eval.corruptions", ())):
        few = [name for name in asked if name in CORRUPTIONS] or asked[: len(CORRUPTIONS)]
        final["eval.corruptions"] = tuple(sorted(few))
    if tasks := [name for task in TASKS if fixed.get(name := f"transfer.{task}")]:
        final |= dict.fromkeys(tasks, "scenes") | TRANSFER
    return SIZE | (SCENES if source == "scenes" else OWN_DATA) | final


def has_own_backbone(methods: list[str], given: set[str]) -> bool:
    """Whether the backbone follows from the weights, or from a method that needs a ViT."""
    of_method = (FOR_METHOD.get((RECIPE, name), {}) for name in methods)
    return "model.init" in given or any("model.backbone" in each for each in of_method)


def recipe_keys(methods: list[str]) -> set[str]:
    """The keys that the demo's recipe replaces, since their fixed values suit a long run."""
    return set(RECIPES[RECIPE]).union(*(FOR_METHOD.get((RECIPE, name), {}) for name in methods))


def demo_strategy(strategy: dict[str, Any]) -> dict[str, Any]:
    of_full_size = "early_terminate", "resources", "budget"
    kept = {k: v for k, v in strategy.items() if not k.startswith(of_full_size)}
    prunes = any(name.startswith("early_terminate") for name in strategy)
    most = GRID_CAP if strategy.get("method") == "grid" else RUN_CAP
    run_cap = min(strategy.get("run_cap") or most, most)
    return kept | (EARLY_TERMINATE if prunes else {}) | {"run_cap": run_cap, "recipe": RECIPE}
