"""Every setting of a trial, declared once with its type, range, default and help.

Validation, `--set`, search spaces and docs/settings.md all come from these declarations.
The defaults are the `imagenette` recipe. Methods, transforms and optimisers declare their own
settings in their own files.

A new setting's declared default must be what trials did before it existed, because stored sweeps
are given that value. To give new sweeps another, put it in the recipes, or list what stored sweeps
are to get in `sweep/records/defaults.py`.
"""

import math
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, InstanceOf, SerializeAsAny

from ssl_lib.config.architecture import Architecture, backbone_name
from ssl_lib.config.corruptions import BENCHMARK_OF, NEED_DEPTH, SEVERITIES, corruptions_named
from ssl_lib.config.declare import (
    NO_EFFECT_ON_TRIALS,
    ONE_OR_MORE,
    Allowed,
    ExtensibleSection,
    OnlyWhen,
    Section,
    fraction,
    probability,
    setting,
)
from ssl_lib.config.method_code import MethodCode, method_name
from ssl_lib.config.pixel_format import PHOTOS, PixelFormat
from ssl_lib.registry import BACKBONES, METHODS, OPTIMIZERS, TRANSFORMS

NO_LABELS, FROM_FOLDERS = "none", "folders"  # values of data.labels
MAX_BANDS = 512
RESNETS = ("resnet18", "resnet34", "resnet50", "tiny_resnet")


def distinct(bands: tuple[int, ...]) -> tuple[int, ...]:
    if not 0 < len(set(bands)) == len(bands) <= MAX_BANDS:
        raise ValueError(bands)
    return bands


def rising(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError(ends)
    return ends


Bands = Annotated[tuple[Annotated[int, Field(ge=1)], ...], ONE_OR_MORE, AfterValidator(distinct)]
Range = Annotated[tuple[float, float], AfterValidator(rising)]
AS_A_SET = AfterValidator(lambda values: tuple(sorted(set(values))))
Names = Annotated[tuple[str, ...], ONE_OR_MORE, AS_A_SET]
Severities = Annotated[tuple[Annotated[int, Field(ge=1, le=5)], ...], ONE_OR_MORE, AS_A_SET]
Shots = Annotated[
    tuple[Annotated[int, Field(ge=1)], ...], ONE_OR_MORE, Field(max_length=16), AS_A_SET
]
Rates = Annotated[tuple[Annotated[float, Field(gt=0)], ...], ONE_OR_MORE]
MethodName = Annotated[
    str, AfterValidator(method_name), Allowed(f"{', '.join(METHODS)} or FILE.py:CLASS")
]
BackboneName = Annotated[
    str,
    AfterValidator(backbone_name),
    Allowed(
        f"{', '.join(BACKBONES)}, a timm architecture or FILE.py:FUNCTION; "
        "a pretrained model's name belongs in model.init"
    ),
]
OptimizerName = Literal[tuple(OPTIMIZERS)]  # type: ignore[valid-type]
Finalists = Annotated[
    Annotated[int, Field(ge=0)] | Literal["all"] | None, Allowed("a whole number from 0, or all")
]

CameraRange = tuple[float, ...]  # the camera's x, y and z ranges
NO_RANGE: CameraRange = ()  # imported views have no camera range

HAS_CHANNEL = OnlyWhen("depth.channel is true", lambda config: config.depth.channel)
USES_DEPTH = OnlyWhen("the depth channel or 3D views use depth", lambda config: config.needs_depth)
USES_DPT = OnlyWhen("depth.source is dpt", lambda config: config.depth.source == "dpt")
OWN_MAPS = OnlyWhen("depth.source is a folder", lambda config: config.depth.from_folder)
VIEWS = OnlyWhen("views.mode is not none", lambda config: config.views.mode != "none")
CACHED = OnlyWhen("views.mode is cached", lambda config: config.views.mode == "cached")
RENDERED = OnlyWhen("the views are not imported", lambda c: c.views.synthesizer != "imported")
IMPORTED = OnlyWhen("views.synthesizer is imported", lambda c: c.views.synthesizer == "imported")
NETWORK = OnlyWhen("views.synthesizer is adampi or mine", lambda c: c.views.has_network)
SLICED = OnlyWhen(
    "views.synthesizer is layered or views.mode is online",
    lambda config: config.views.synthesizer == "layered" or config.views.mode == "online",
)
NEW_RESNET = OnlyWhen(
    "model.backbone is a built-in ResNet with no model.init",
    lambda config: not config.model.init and config.model.backbone in RESNETS,
)
SMALL_CROPS = OnlyWhen(
    "augment.small_crops is above 0", lambda config: config.augment.small_crops > 0
)


class Data(Section):
    source: str = setting(
        "imagenette",
        "A folder of images, an archive, a Parquet data set, `imagenette` or `scenes`",
    )
    unlabelled: str | None = setting(None, "More images, for pretraining only")
    classes: Annotated[Names | None, Allowed("a list of classes, or imagenet100")] = setting(
        None, "The classes to keep"
    )
    limit: int | None = setting(
        None, "At most this many images from each of the source's own splits, stratified", ge=2
    )
    seed: int = setting(0, "Seeds `data.limit`, the splits and `scenes`", ge=0, le=2**32 - 1)
    image_size: int = setting(160, "Side of the images in the cache, in pixels", ge=16, le=2048)
    crop_size: int = setting(128, "Side of the views that the network sees", ge=16, le=2048)
    max_skipped: Annotated[float, NO_EFFECT_ON_TRIALS] = probability(
        0.1, "Refuse the data if a larger share cannot be read"
    )
    max_unpacked_gb: Annotated[float | None, NO_EFFECT_ON_TRIALS] = setting(
        None,
        "The most disk that unpacked arrays may take on a node; those that do not fit are "
        "streamed from the shards, with the same results",
        ge=0,
    )
    image_column: str | None = setting(
        None, "Parquet and WebDataset: the images' column or extension, if there are several"
    )
    labels: str | None = setting(
        None,
        "A table of labels; by default any `metadata` table among the images. "
        "`folders` ignores those, and `none` turns labels off",
    )
    path_column: str | None = setting(
        None, "The table's column of file names, by its name or its number from 1"
    )
    label_column: str | None = setting(None, "The labels' column, if it is not `label`")
    group_column: str | None = setting(
        None, "The column of groups, such as patients, whose images stay in one split"
    )
    split_column: str | None = setting(None, "The column that says train, val or test")
    selection_fraction: float = setting(
        0.1, "The share that is held out for selection, if the source has no such split", gt=0, lt=1
    )
    test_fraction: float = setting(
        0.1, "The share that is held out for the test, if the source has no such split", gt=0, lt=1
    )
    bands: Annotated[
        Bands | Literal["all"] | None,
        Allowed(f"all, or a list of up to {MAX_BANDS} different numbers from 1"),
    ] = setting(None, "The bands to read; the first three stand in wherever RGB is needed")
    range: Annotated[Range | None, Allowed("[LOW, HIGH], with the lower number first")] = setting(
        None,
        "The values that become black and white in images of more than 8 bits; "
        "by default they are found from the training images",
    )
    # These two follow from the data and from the sweep's age, and are not settings themselves.
    pixels: InstanceOf[PixelFormat] = Field(default=PHOTOS, exclude=True)
    is_first_release: bool = Field(default=False, exclude=True)  # it reads as 0.1.0 did

    @property
    def disk_cap(self) -> float:
        """`max_unpacked_gb`, in bytes."""
        return math.inf if self.max_unpacked_gb is None else self.max_unpacked_gb * 1e9

    @property
    def names_a_table(self) -> bool:
        return self.labels not in (None, NO_LABELS, FROM_FOLDERS)


class Depth(Section):
    channel: bool = setting(False, "Give the network depth as a fourth input channel")
    dropout: Annotated[float, HAS_CHANNEL] = probability(
        0.5, "Probability that a view's depth is set to 0 in training"
    )
    source: Annotated[str, USES_DEPTH] = setting(
        "dpt", "`dpt`, a folder of your own maps, or `scenes` for the exact depth of `scenes`"
    )
    model: Annotated[str, USES_DEPTH, USES_DPT] = setting(
        "Intel/dpt-large", "A DPT model: a folder, or a Hugging Face `NAME` or `NAME@COMMIT`"
    )
    input_size: Annotated[int, USES_DEPTH, USES_DPT] = setting(
        384, "Side of DPT's input; below 256 its depth is poor", ge=32, le=1024, multiple_of=32
    )
    larger_is_nearer: Annotated[bool, USES_DEPTH, OWN_MAPS] = setting(
        True, "True if your maps hold disparity, false if they hold distance"
    )

    @property
    def from_folder(self) -> bool:
        return self.source not in ("dpt", "scenes")


class Views(Section):
    mode: Literal["none", "cached", "online"] = setting(
        "none",
        "3D views: `cached` renders k of each image once, and `online` new ones at every step",
    )
    synthesizer: Annotated[Literal["layered", "adampi", "mine", "imported"], VIEWS] = setting(
        "layered", "What makes the views; `layered` needs no weights"
    )
    checkpoint: Annotated[str | None, VIEWS, NETWORK] = setting(
        None, "That network's checkpoint file; MINE's has its `params.yaml` beside it"
    )
    input_height: Annotated[int, VIEWS, NETWORK] = setting(
        256, "Height of that network's input", ge=128, le=1024, multiple_of=128
    )
    input_width: Annotated[int, VIEWS, NETWORK] = setting(
        384, "Width of that network's input", ge=128, le=1024, multiple_of=128
    )
    image_size: Annotated[int | None, VIEWS] = setting(
        None, "Side of the 3D views, if it is to be less than `data.image_size`", ge=16, le=2048
    )
    folder: Annotated[str | None, VIEWS, IMPORTED] = setting(
        None, "Views made elsewhere, with a folder in the place of each image"
    )
    planes: Annotated[int, VIEWS, SLICED] = setting(
        16, "Planes that `layered` makes, and to which `online` reduces a network's", ge=2, le=128
    )
    x: Annotated[float, VIEWS, RENDERED] = setting(
        0.4, "The camera moves sideways by up to this; the nearest things are 1 away", ge=0, le=2
    )
    y: Annotated[float, VIEWS, RENDERED] = setting(
        0.4, "The camera moves up or down by up to this", ge=0, le=2
    )
    z: Annotated[float, VIEWS, RENDERED] = setting(
        0.0, "The camera moves forward or back by up to this", ge=0, le=0.9
    )
    xy: Annotated[float | None, VIEWS, RENDERED] = setting(
        None, "Sets `views.x` and `views.y` together", ge=0, le=2
    )
    count: Annotated[int, CACHED] = setting(
        50, "The number of cached views of each image, k", ge=1, le=1000
    )
    base_prob: Annotated[float, VIEWS] = probability(
        1.0, "The probability q that a view gets the base augmentation, not just its crop and flip"
    )
    base_on: Annotated[Literal["view", "photo"], VIEWS] = setting(
        "view", "With `photo`, a view that gets the base augmentation is cut from the photo itself"
    )

    @property
    def has_network(self) -> bool:
        return self.synthesizer in ("adampi", "mine")

    @property
    def are_rendered(self) -> bool:
        return self.mode != "none" and self.synthesizer != "imported"

    @property
    def camera_range(self) -> CameraRange:
        return (self.x, self.y, self.z) if self.are_rendered else NO_RANGE


class Augment(ExtensibleSection):
    """Each transform adds its own settings to these."""

    parts = TRANSFORMS

    small_crops: int = setting(
        0, "Multi-crop: the number of extra, small views, which are only queries", ge=0, le=32
    )
    small_crop_size: Annotated[float, SMALL_CROPS] = fraction(
        0.5, "Side of a small crop, as a fraction of a full-size view's"
    )
    extra: Literal["none", "random_erasing", "cutout", "cutmix", "mixup"] = setting(
        "none", "One more augmentation, which is applied after the others"
    )


class Ssl(Section):
    method: MethodName = setting("byol", "The self-supervised method")
    num_views: int = setting(2, "The number of full-size views of each image, V", ge=1, le=16)
    label_fraction: float = probability(0.0, "Share of the labels that MoCo is given")
    # These two follow from the method, and are not settings themselves.
    code: InstanceOf[MethodCode] = Field(default=MethodCode("byol"), exclude=True)
    options: SerializeAsAny[Section] = Field(
        default_factory=lambda fields: fields["code"].load().Options()
    )

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickled as code and values: a worker cannot import the class of a user's options."""
        return Ssl.of, (self.code, self.model_dump())

    @staticmethod
    def of(code: MethodCode, values: dict[str, Any]) -> "Ssl":
        options = code.load().Options(**values.get("options", {}))
        return Ssl.model_validate(values | {"method": code.name, "code": code, "options": options})


class Model(Section):
    backbone: BackboneName = setting(
        "resnet18",
        "The encoder's architecture; left unset beside `model.init`, it follows the weights. "
        "The `tiny` ones are only for trying out a sweep quickly",
    )
    init: str | None = setting(
        None, "Weights to start from: a file, a folder, or a Hugging Face `NAME` or `NAME@COMMIT`"
    )
    trainable_blocks: int | None = setting(
        None, "Train only the last so many blocks of the backbone, and freeze the rest", ge=1
    )
    freeze_bn: bool = setting(
        False, "The backbone's batch norm keeps the statistics that it starts with"
    )
    zero_init_residual: Annotated[bool, NEW_RESNET] = setting(
        False, "Each residual branch starts at zero, so that its block starts as the identity"
    )
    # This follows from the backbone and the weights, and is not a setting itself.
    resolved: InstanceOf[Architecture] = Field(default=Architecture("resnet18"), exclude=True)

    @property
    def architecture(self) -> Architecture:
        is_current = self.resolved.name == self.backbone  # not so after `model_copy`
        return self.resolved if is_current else Architecture.named(self.backbone)


class Train(ExtensibleSection):
    """Each optimiser adds its own settings to these."""

    parts = OPTIMIZERS

    epochs: int = setting(800, "Passes over the training images; 0 only evaluates", ge=0, le=10**6)
    batch_size: int = setting(
        256, "Images per step, or all of them if there are fewer", ge=2, le=65536
    )
    optimizer: OptimizerName = setting("sgd", "The optimiser")  # type: ignore[valid-type]
    lr: float = setting(0.06, "The learning rate at a batch of 256", gt=0)
    lr_scale: float = setting(1.0, "Multiplies the rate, for sweeps across methods", gt=0)
    backbone_lr_scale: float = setting(
        1.0, "Multiplies the backbone's rate, and not that of the method's heads", gt=0
    )
    scale_lr_by_batch: bool = setting(
        True, "Multiply the rate by batch / 256, so that batch sizes compare like with like"
    )
    weight_decay: float = setting(
        5e-4, "Weight decay; `adamw` and `lars` exempt biases and normalisation layers", ge=0
    )
    clip_grad: float | None = setting(None, "Clip the gradients to this global norm", gt=0)
    warmup: float = setting(
        0.0, "Fraction of the steps over which the learning rate rises to its peak", ge=0, lt=1
    )
    schedule: Literal["cosine", "step"] = setting(
        "cosine", "The rate falls to 0 on a cosine, or by ×0.1 at 60% and 80% of the steps"
    )
    precision: Literal["auto", "bf16", "fp16", "fp32"] = setting(
        "auto", "`auto` is bf16 where the hardware has it, fp16 on older GPUs, and else fp32"
    )
    start_size: float = fraction(
        1.0, "Progressive resolution: views start at this share of `data.crop_size`, and grow to it"
    )
    gpu_step: Annotated[Literal["auto", "plain", "graphed", "compiled"], NO_EFFECT_ON_TRIALS] = (
        setting("auto", "Whether one GPU replays the step as a CUDA graph, and compiles it first")
    )
    timeout_minutes: Annotated[float, NO_EFFECT_ON_TRIALS] = setting(
        30, "A trial that makes no progress for this long fails", gt=0
    )
    seed: int = setting(0, "Seeds the weights, data order and augmentations", ge=0, le=2**32 - 1)


class Eval(Section):
    every: int = setting(10, "Epochs between evaluations and checkpoints", ge=1)
    protocol: Literal["strict", "paper"] = setting(
        "strict", "`strict` never chooses on the test split; `paper` selects on the held-out folder"
    )
    crop_fraction: float = fraction(0.875, "Centre crop's share of the shorter side")
    knn_k: int = setting(200, "Neighbours that vote; fewer where classes are small", ge=1)
    knn_temperature: float = setting(0.1, "A vote weighs exp(similarity / this)", gt=0)
    class_weight: Literal["none", "balanced"] = setting(
        "none",
        "`balanced` makes every class weigh the same in the kNN vote and the probe's loss; "
        "a search on a balanced metric has it by default",
    )
    compare_by: Annotated[Names | None, NO_EFFECT_ON_TRIALS, Allowed("a list of swept keys")] = (
        setting(
            None, "Keys to compare, not optimise; by default `ssl.method` and `ssl.label_fraction`"
        )
    )
    finalists: Annotated[Finalists, NO_EFFECT_ON_TRIALS] = setting(
        None,
        "How many of each compared group's best trials get the final evaluation; "
        "by default 1, or 0 without labels",
    )
    seeds: Annotated[int, NO_EFFECT_ON_TRIALS] = setting(
        3,
        "Fresh seeds on which the finalists and the baseline are trained again; "
        "0 evaluates the search's own encoders",
        ge=0,
        le=100,
    )
    corruptions: Annotated[
        Names, NO_EFFECT_ON_TRIALS, Allowed("all, none, c, 3dcc or a list of names")
    ] = setting(("none",), "The corruptions of the final evaluation")
    severities: Annotated[
        Severities, NO_EFFECT_ON_TRIALS, Allowed("a list of whole numbers from 1 to 5")
    ] = setting(SEVERITIES, "The severities of those corruptions", min_length=1)
    corrupted_images: Annotated[int, NO_EFFECT_ON_TRIALS] = setting(
        5000, "At most this many test images are corrupted, stratified", ge=1
    )
    imagenet_c: Annotated[str | None, NO_EFFECT_ON_TRIALS] = setting(
        None, "The official ImageNet-C, unpacked, to read in place of generating it"
    )
    imagenet_3dcc: Annotated[str | None, NO_EFFECT_ON_TRIALS] = setting(
        None, "The official ImageNet-3DCC, unpacked, to read in place of generating it"
    )
    probe: Annotated[Literal["convex", "sgd"], NO_EFFECT_ON_TRIALS] = setting(
        "convex",
        "The linear probe: `convex` is logistic regression solved to convergence, and `sgd` is "
        "trained on random crops, as in the studies",
    )
    probe_epochs: Annotated[int, NO_EFFECT_ON_TRIALS] = setting(
        100, "Epochs of the `sgd` probe", ge=1, le=10**4
    )
    probe_lrs: Annotated[
        Rates, NO_EFFECT_ON_TRIALS, Allowed("a list of 1 to 32 numbers above 0")
    ] = setting(
        (0.2, 0.5, 0.8, 5.0), "The `sgd` probe's learning rates", min_length=1, max_length=32
    )
    shots: Annotated[
        Shots | None, NO_EFFECT_ON_TRIALS, Allowed("a list of up to 16 whole numbers from 1")
    ] = setting((1, 5, 20), "Each encoder is also tested with only so many labels a class")
    report_images: Annotated[bool, NO_EFFECT_ON_TRIALS] = setting(
        True, "Whether the report, and W&B's copy of it, show any of your images"
    )

    @property
    def is_balanced(self) -> bool:
        return self.class_weight == "balanced"

    @property
    def corruption_names(self) -> list[str]:
        return corruptions_named(self.corruptions)

    @property
    def archives(self) -> dict[str, tuple[str, str]]:
        """For each benchmark that has one, its setting and its folder."""
        folders = {"c": self.imagenet_c, "3dcc": self.imagenet_3dcc}
        return {name: (f"eval.imagenet_{name}", path) for name, path in folders.items() if path}

    @property
    def generated(self) -> list[str]:
        return [name for name in self.corruption_names if BENCHMARK_OF[name] not in self.archives]

    @property
    def needs_geometry(self) -> bool:
        """Whether the corruptions need the test images' depth."""
        return any(name in NEED_DEPTH for name in self.generated)


class Transfer(Section):
    detect: Annotated[str | None, NO_EFFECT_ON_TRIALS] = setting(
        None,
        "Fine-tune the finalists to find boxes in this: VOC, COCO, LVIS, Cityscapes or `scenes`",
    )
    instance: Annotated[str | None, NO_EFFECT_ON_TRIALS] = setting(
        None, "Fine-tune them to find objects' masks in this: COCO, LVIS, Cityscapes or `scenes`"
    )
    semantic: Annotated[str | None, NO_EFFECT_ON_TRIALS] = setting(
        None, "Fine-tune them to label each pixel of this: ADE20K, Cityscapes, VOC or `scenes`"
    )
    steps: Annotated[int | None, NO_EFFECT_ON_TRIALS] = setting(
        None,
        "Steps of fine-tuning; this and the next four default to the data set's",
        ge=0,
        le=10**7,
    )
    batch_size: Annotated[int | None, NO_EFFECT_ON_TRIALS] = setting(
        None, "Images per step", ge=1, le=4096
    )
    images_at_once: Annotated[int | None, NO_EFFECT_ON_TRIALS] = setting(
        None,
        "How many of a step's images are on the device together, and share BN's statistics",
        ge=1,
        le=4096,
    )
    lr: Annotated[float | None, NO_EFFECT_ON_TRIALS] = setting(
        None, "The learning rate; by default it follows the batch size", gt=0
    )
    size: Annotated[int | None, NO_EFFECT_ON_TRIALS] = setting(
        None, "The shorter side that a test image is resized to, in pixels", ge=32, le=4096
    )
    regions: Annotated[int | None, NO_EFFECT_ON_TRIALS] = setting(
        None,
        "The regions of an image that an R-CNN learns from, which are most of its cost; "
        "it is tested on twice as many",
        ge=4,
        le=4096,
    )
    limit: Annotated[int | None, NO_EFFECT_ON_TRIALS] = setting(
        None, "At most this many training images, and as many test images", ge=1
    )
    references: Annotated[bool, NO_EFFECT_ON_TRIALS] = setting(
        False, "Also fine-tune the space's `references` and the untrained network"
    )

    @property
    def sources(self) -> dict[str, str]:
        """By task."""
        sources = {"detect": self.detect, "instance": self.instance, "semantic": self.semantic}
        return {task: source for task, source in sources.items() if source}


class Config(Section):
    """All the settings of one trial. Make one with `make_config`."""

    # Some defaults come from factories, because making them on import would load torch.
    data: Data = Data()
    depth: Depth = Depth()
    views: Views = Views()
    augment: Augment = Field(default_factory=Augment)
    ssl: Ssl = Field(default_factory=Ssl)
    model: Model = Model()
    train: Train = Field(default_factory=Train)
    eval: Eval = Eval()
    transfer: Transfer = Transfer()

    def with_pixels(self, pixels: PixelFormat) -> "Config":
        """Once its data has been surveyed. The network's channels follow from the format."""
        return self.model_copy(update={"data": self.data.model_copy(update={"pixels": pixels})})

    @property
    def needs_depth(self) -> bool:
        return self.depth.channel or (self.views.are_rendered and self.views.synthesizer != "mine")

    @property
    def view_size(self) -> int:
        """The side at which 3D views are rendered and cached."""
        return min(self.data.image_size, self.views.image_size or self.data.image_size)
