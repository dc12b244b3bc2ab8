"""Named defaults, each as its differences from the declared ones.

The `depth-study` recipes are what Aithal et al. ran in "Leveraging the Third Dimension in
Contrastive Learning", and `augmentation-study` is that of "Exploring Data Augmentations on
Self-/Semi-/Fully- Supervised Pre-trained Models". `imagenette`, `imagenet100` and `moco-imagenet`
are the same three with today's usual values. `demo` lets a hundred steps on `scenes` learn
something.
"""

from typing import Any

DEFAULT_RECIPE = "imagenette"

RECIPES: dict[str, dict[str, Any]] = {
    "imagenette": {},
    "imagenet100": {
        "data.image_size": 256,
        "data.crop_size": 224,
        "depth.dropout": 0.3,
        "views.x": 0.2,
        "views.y": 0.2,
        "views.z": 0.2,
        "views.base_prob": 0.5,
        "augment.saturation": 0.2,
        "augment.blur_prob": 1.0,
        "augment.blur_prob_second": 0.1,
        "augment.solarize_prob_second": 0.2,
        "train.epochs": 200,
        "train.lr": 0.2,
        "train.weight_decay": 1e-4,
        "eval.probe_lrs": (0.5, 0.8, 5.0, 30.0),
    },
    "moco-imagenet": {
        "data.image_size": 256,
        "data.crop_size": 224,
        "augment.crop_min_area": 0.2,
        "model.backbone": "resnet50",
        "train.epochs": 200,
        "train.lr": 0.03,
        "train.weight_decay": 1e-4,
        "train.schedule": "step",
        "eval.probe_lrs": (0.5, 0.8, 5.0, 30.0),
    },
    "demo": {
        "views.count": 8,
        "views.planes": 8,
        "train.batch_size": 64,
        "augment.crop_min_area": 0.3,
        "augment.blur_prob": 0.0,
        "eval.probe": "convex",
    },
}
# The studies crop from the original photos, and the cache keeps squares. These sides are about a
# usual photo's longer one, so that a small crop loses no detail.
IMAGENETTE_SIDE, IMAGENET_SIDE = 224, 512
RECIPES |= {
    "depth-study-imagenette": {  # lightly's benchmark, as it was in 2022
        "data.image_size": IMAGENETTE_SIDE,
        "views.image_size": 160,
        "augment.blur_strength": "strong",
        "eval.crop_fraction": 1.0,
        "eval.probe": "sgd",
    },
    "depth-study-imagenet100": {  # solo-learn's scripts
        **RECIPES["imagenet100"],
        "data.image_size": IMAGENET_SIDE,
        "views.image_size": 256,
        "views.base_on": "photo",
        "train.warmup": 10 / 200,
        "eval.knn_k": 20,
        "eval.probe": "sgd",
    },
    "augmentation-study": {
        **RECIPES["moco-imagenet"],
        "data.image_size": IMAGENET_SIDE,
        "eval.probe": "sgd",
    },
}

# Over the recipe, for a trial that has a `model.init`. A new head's first gradients are large and
# mean nothing, and BN's statistics of augmented views are not those that the weights were made for.
PRETRAINED: dict[str, Any] = {
    "model.freeze_bn": True,
    "train.backbone_lr_scale": 0.03,
    "train.warmup": 0.1,
    "train.clip_grad": 1.0,
}
# Over the method's own defaults, if the pretrained backbone has no BN, as a ViT has none. Such a
# network loses what it knows within a few steps of Adam at a rate that suits a ResNet.
PRETRAINED_WITHOUT_BN: dict[str, dict[str, Any]] = {
    method: {"train.backbone_lr_scale": 0.01} for method in ("swav", "lejepa", "mae", "distill")
}

MOCO_V2 = {
    "ssl.options.temperature": 0.2,
    "ssl.options.queue_size": 65536,
    "ssl.options.momentum": 0.999,
}
# On Imagenette, this is about the 313 steps that SwAV's authors take.
FROZEN_AT_FIRST = {"ssl.options.freeze_prototypes": 0.01}
# The demo's views, for methods whose own defaults would replace them.
DEMO_VIEWS = {
    "augment.crop_min_area": 0.3,
    "augment.small_crops": 0,
    "augment.brightness": 0.4,
    "augment.contrast": 0.4,
    "augment.saturation": 0.4,
    "augment.hue": 0.1,
    "augment.blur_prob": 0.0,
    "augment.blur_prob_second": None,
    "augment.solarize_prob_second": None,
}
# These go over both the recipe and the method's own `defaults`.
FOR_METHOD: dict[tuple[str, str], dict[str, Any]] = {
    ("imagenet100", "byol"): {"ssl.options.hidden_dim": 8192, "ssl.options.final_momentum": 1.0},
    ("imagenet100", "simsiam"): {"depth.dropout": 0.2},
    ("imagenet100", "moco"): MOCO_V2,
    ("moco-imagenet", "moco"): MOCO_V2,
    ("depth-study-imagenette", "simsiam"): {"train.scale_lr_by_batch": False},
    ("depth-study-imagenette", "swav"): FROZEN_AT_FIRST,
    ("depth-study-imagenet100", "byol"): {
        "ssl.options.predictor_hidden_dim": 8192,
        "ssl.options.final_momentum": 1.0,
    },
    ("depth-study-imagenet100", "simsiam"): {
        "depth.dropout": 0.2,
        "augment.saturation": 0.4,
        "augment.blur_prob": 0.5,
        "augment.blur_prob_second": None,
        "augment.solarize_prob_second": None,
        "model.zero_init_residual": True,
        "ssl.options.fix_predictor_lr": True,
    },
    ("depth-study-imagenet100", "swav"): FROZEN_AT_FIRST,
    ("depth-study-imagenet100", "moco"): MOCO_V2,
    ("augmentation-study", "moco"): MOCO_V2 | {"ssl.options.share_queue": True},
    ("demo", "byol"): {"train.lr": 2.0, "ssl.options.momentum": 0.9, "ssl.options.hidden_dim": 512},
    ("demo", "simsiam"): {
        "train.lr": 0.5,
        "ssl.options.hidden_dim": 512,
        "ssl.options.output_dim": 512,
        "ssl.options.predictor_dim": 128,
    },
    ("demo", "swav"): {
        "train.lr": 4e-3,
        "augment.crop_min_area": 0.3,
        "augment.small_crops": 2,
        "augment.small_crop_size": 0.75,
        "augment.small_crop_min_area": 0.2,
        "augment.small_crop_max_area": 0.4,
        "augment.brightness": 0.4,
        "augment.contrast": 0.4,
        "augment.saturation": 0.4,
        "ssl.options.hidden_dim": 512,
        "ssl.options.output_dim": 16,
        "ssl.options.prototypes": 100,
        "ssl.options.temperature": 0.3,
        "ssl.options.epsilon": 0.03,
    },
    ("demo", "mae"): {
        "model.backbone": "tiny_transformer",
        "train.batch_size": 16,
        "train.lr": 0.03,
        "augment.crop_min_area": 0.7,
        "ssl.options.hidden_dim": 32,
        "ssl.options.decoder_depth": 1,
    },
    ("demo", "distill"): {"ssl.options.teacher": "facebook/dinov2-small:56px"},
    ("demo", "moco"): {
        "augment.crop_min_area": 0.3,
        "ssl.options.hidden_dim": 512,
        "ssl.options.queue_size": 1024,
    },
    ("demo", "simclr"): {
        **DEMO_VIEWS,
        "train.lr": 24.0,
        "train.warmup": 0.1,
        "ssl.options.hidden_dim": 512,
        "ssl.options.temperature": 0.2,
    },
    ("demo", "vicreg"): {
        **DEMO_VIEWS,
        "train.optimizer": "sgd",  # in so few steps, LARS fails on some seeds
        "train.lr": 0.2,
        "train.clip_grad": 10.0,
        "ssl.options.hidden_dim": 512,
        "ssl.options.output_dim": 64,
    },
    ("demo", "dino"): {
        **DEMO_VIEWS,
        "train.lr": 0.3,
        "ssl.options.hidden_dim": 512,
        "ssl.options.output_dim": 16,
        "ssl.options.prototypes": 256,
        "ssl.options.temperature": 0.3,
        "ssl.options.momentum": 0.9,
        "ssl.options.centre_momentum": 0.3,
    },
    ("demo", "lejepa"): {
        **DEMO_VIEWS,
        "train.lr": 1e-2,
        "train.warmup": 0.1,
        "ssl.options.hidden_dim": 512,
    },
}
