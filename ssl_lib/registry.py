"""The tables of parts. A new part is one file, and one line here; docs/extending.md shows each.

Parts are imported when they are first looked up. So the settings can name them all, and a command
that trains nothing need not wait for torch to load.
"""

from collections.abc import Iterator, Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from ssl_lib.augment.transforms.base import Transform
    from ssl_lib.caches.stages.base import Stage
    from ssl_lib.data.inputs.base import Input
    from ssl_lib.evaluate.metrics.base import Metric
    from ssl_lib.methods.base import Method
    from ssl_lib.models.backbone import Backbone
    from ssl_lib.train.optimizers.base import OptimizerFactory

Part = TypeVar("Part")


class Registry(Mapping[str, Part]):
    """Parts by name. Each is given as `module:attribute`, within `package`."""

    def __init__(self, package: str, /, **paths: str) -> None:
        self.paths = {name: f"{package}.{path}" for name, path in paths.items()}
        self._loaded: dict[str, Part] = {}

    def __getitem__(self, name: str) -> Part:
        if (path := self.paths[name]) not in self._loaded:
            self._loaded[path] = resolve_name(path)
        return self._loaded[path]

    def __contains__(self, name: object) -> bool:
        return name in self.paths

    def __iter__(self) -> Iterator[str]:
        return iter(self.paths)

    def __len__(self) -> int:
        return len(self.paths)


# In the order of their channels.
INPUTS: "Registry[Input]" = Registry(
    "ssl_lib.data.inputs",
    rgb="rgb:RGB",
    depth="depth:DEPTH",
)

BACKBONES: "Registry[type[Backbone]]" = Registry(
    "ssl_lib.models",
    resnet18="resnet:ResNet18",
    resnet34="resnet:ResNet34",
    resnet50="resnet:ResNet50",
    tiny_resnet="tiny_resnet:TinyResNet",
    tiny_transformer="tiny_transformer:TinyTransformer",
)

STAGES: "Registry[type[Stage]]" = Registry(
    "ssl_lib.caches.stages",
    images="images:ImageStage",
    dpt_depth="dpt_depth:DptStage",
    given_depth="given_depth:GivenDepthStage",
    scene_depth="scene_depth:SceneDepthStage",
    rendered_views="rendered_views:RenderedViewStage",
    imported_views="imported_views:ImportedViewStage",
    planes="planes:PlanesStage",
    corruptions="corruptions:CorruptionStage",
    corruption_archive="corruption_archive:ArchiveStage",
    corrupted_depth="corrupted_depth:CorruptedDepthStage",
    features="features:FeatureStage",
)

# In the order in which they are applied.
TRANSFORMS: "Registry[type[Transform]]" = Registry(
    "ssl_lib.augment.transforms",
    crop="crop:RandomResizedCrop",
    flip="flip:HorizontalFlip",
    vflip="flip:VerticalFlip",
    rotate90="rotation:QuarterTurns",
    rotation="rotation:Rotation",
    colour_jitter="colour_jitter:ColourJitter",
    greyscale="greyscale:Greyscale",
    blur="blur:GaussianBlur",
    solarize="solarize:Solarize",
    normalize="normalize:Normalize",
    masking="masking:Masking",
    mixing="mixing:Mixing",
    depth_dropout="depth_dropout:DepthDropout",  # last, so that nothing brings dropped depth back
)

METHODS: "Registry[type[Method]]" = Registry(
    "ssl_lib.methods",
    byol="byol:Byol",
    simsiam="simsiam:SimSiam",
    swav="swav:Swav",
    moco="moco:Moco",
    simclr="simclr:SimClr",
    vicreg="vicreg:VicReg",
    dino="dino:Dino",
    lejepa="lejepa:LeJepa",
    mae="mae:Mae",
    distill="distill:Distill",
)

METRICS: "Registry[Metric]" = Registry(
    "ssl_lib.evaluate.metrics",
    knn_top1="knn_top1:KNN_TOP1",
    knn_balanced="knn_balanced:KNN_BALANCED",
    linear_top1="linear_top1:LINEAR_TOP1",
    linear_balanced="linear_balanced:LINEAR_BALANCED",
    robust_knn_top1="robust_knn_top1:ROBUST_KNN_TOP1",
    rankme="rankme:RANKME",
    embedding_std="embedding_std:EMBEDDING_STD",
    invariance="invariance:INVARIANCE",
    diversity="diversity:DIVERSITY",
    loss="loss:LOSS",
)

OPTIMIZERS: "Registry[type[OptimizerFactory]]" = Registry(
    "ssl_lib.train.optimizers",
    sgd="sgd:Sgd",
    adam="adam:Adam",
    adamw="adamw:AdamW",
    lars="lars:Lars",
)
