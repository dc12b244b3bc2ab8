"""Every setting of a trial, declared once with its type, range, default and help.

Validation, `--set`, search spaces and docs/settings.md all come from these declarations.
The defaults are the `imagenette` recipe.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field


def setting(default: object, help: str, **bounds: Any) -> Any:
    return Field(default=default, description=help, **bounds)


def probability(default: float | None, help: str) -> Any:
    return setting(default, help, ge=0, le=1)


@dataclass(frozen=True)
class OnlyWhen:
    """Marks a setting that has no effect unless a condition holds."""

    condition: str
    holds: Callable[[Any], bool]


BESIDE_TRIALS = object()  # marks a setting that changes no trial, so a resumed sweep may change it
CHANNEL = OnlyWhen("depth.channel is true", lambda config: config.depth.channel)
DPT = OnlyWhen("depth.source is dpt", lambda config: config.depth.source == "dpt")
OWN_MAPS = OnlyWhen("depth.source is a folder", lambda config: config.depth.from_folder)
JITTER = OnlyWhen("augment.jitter_prob is above 0", lambda config: config.augment.jitter_prob > 0)
BLUR = OnlyWhen(
    "a blur probability is above 0",
    lambda config: bool(config.augment.blur_prob or config.augment.blur_prob_second),
)


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Data(Section):
    source: str = setting(
        "imagenette", "A folder of images, a Parquet data set, `imagenette` or `scenes`"
    )
    unlabelled: str | None = setting(None, "More images, for pretraining only")
    limit: int | None = setting(
        None, "At most this many images from each of the source's own splits, stratified", ge=2
    )
    seed: int = setting(0, "Seeds `data.limit`, the splits and `scenes`", ge=0, le=2**32 - 1)
    image_size: int = setting(160, "Side of the images in the cache, in pixels", ge=16, le=2048)
    crop_size: int = setting(128, "Side of the views that the network sees", ge=16, le=2048)
    max_skipped: Annotated[float, BESIDE_TRIALS] = probability(
        0.1, "Refuse the data if a larger share cannot be read"
    )
    image_column: str | None = setting(None, "Parquet: the images' column, if there are several")
    label_column: str | None = setting(None, "Parquet: the labels' column, if it is not `label`")


class Depth(Section):
    channel: bool = setting(False, "Give the network depth as a fourth input channel")
    dropout: Annotated[float, CHANNEL] = probability(
        0.5, "Probability that a view's depth is set to 0 in training"
    )
    source: Annotated[str, CHANNEL] = setting(
        "dpt", "`dpt`, a folder of your own maps, or `scenes` for the exact depth of `scenes`"
    )
    model: Annotated[str, CHANNEL, DPT] = setting(
        "Intel/dpt-large", "A DPT model: a folder, or a Hugging Face `NAME` or `NAME@COMMIT`"
    )
    input_size: Annotated[int, CHANNEL, DPT] = setting(
        384, "Side of DPT's input; below 256 its depth is poor", ge=32, le=1024, multiple_of=32
    )
    larger_is_nearer: Annotated[bool, CHANNEL, OWN_MAPS] = setting(
        True, "True if your maps hold disparity, false if they hold distance"
    )

    @property
    def from_folder(self) -> bool:
        return self.source not in ("dpt", "scenes")


class Augment(Section):
    crop_min_area: float = setting(0.08, "Least share of the image in a crop", gt=0, le=1)
    flip_prob: float = probability(0.5, "Probability of a horizontal flip")
    jitter_prob: float = probability(0.8, "Probability of colour jitter")
    brightness: Annotated[float, JITTER] = setting(0.4, "Brightness factor: 1 ± this", ge=0, le=1)
    contrast: Annotated[float, JITTER] = setting(0.4, "Contrast factor: 1 ± this", ge=0, le=1)
    saturation: Annotated[float, JITTER] = setting(0.4, "Saturation factor: 1 ± this", ge=0, le=1)
    hue: Annotated[float, JITTER] = setting(0.1, "Hue shift: ± this many turns", ge=0, le=0.5)
    greyscale_prob: float = probability(0.2, "Probability of greyscale")
    blur_prob: float = probability(0.5, "Probability of Gaussian blur")
    blur_prob_second: float | None = probability(None, "The second view's, if it differs")
    blur_sigma_min: Annotated[float, BLUR] = setting(0.1, "Least σ, in pixels", gt=0, le=50)
    blur_sigma_max: Annotated[float, BLUR] = setting(2.0, "Greatest σ, in pixels", gt=0, le=50)
    solarize_prob: float = probability(0.0, "Probability of solarising")
    solarize_prob_second: float | None = probability(None, "The second view's, if it differs")


class ByolOptions(Section):
    hidden_dim: int = setting(4096, "Hidden width of projector and predictor", ge=1, le=65536)
    output_dim: int = setting(256, "Width of the embedding", ge=2, le=65536)
    momentum: float = probability(0.99, "Momentum of the target network's moving average")
    final_momentum: float | None = probability(None, "If set, momentum moves to this on a cosine")


class Ssl(Section):
    method: Literal["byol"] = setting("byol", "The self-supervised method")
    options: ByolOptions = ByolOptions()


class Model(Section):
    backbone: Literal["resnet18", "resnet34", "resnet50"] = setting("resnet18", "The encoder")


class Train(Section):
    epochs: int = setting(800, "Passes over the training images; 0 only evaluates", ge=0, le=10**6)
    batch_size: int = setting(256, "Images a step, or all of them if fewer", ge=2, le=65536)
    lr: float = setting(0.06, "SGD's learning rate at a batch of 256", gt=0)
    scale_lr_by_batch: bool = setting(
        True, "Multiply the rate by batch / 256, so that batch sizes compare like with like"
    )
    momentum: float = setting(0.9, "SGD's momentum", ge=0, lt=1)
    weight_decay: float = setting(5e-4, "SGD's weight decay, on every parameter", ge=0)
    schedule: Literal["cosine", "step"] = setting(
        "cosine", "The rate falls to 0 on a cosine, or by ×0.1 at 60% and 80% of the steps"
    )
    precision: Literal["auto", "bf16", "fp16", "fp32"] = setting(
        "auto", "`auto` is bf16 where the hardware has it, fp16 on older GPUs, and else fp32"
    )
    seed: int = setting(0, "Seeds the weights, data order and augmentations", ge=0, le=2**32 - 1)


class Eval(Section):
    every: int = setting(10, "Epochs between evaluations and checkpoints", ge=1)
    protocol: Literal["strict", "paper"] = setting(
        "strict", "`strict` never chooses on the test split; `paper` selects on the held-out folder"
    )
    crop_fraction: float = setting(0.875, "Centre crop's share of the shorter side", gt=0, le=1)
    knn_k: int = setting(200, "Neighbours that vote; at most the bank's mean class size", ge=1)
    knn_temperature: float = setting(0.1, "A vote weighs exp(similarity / this)", gt=0)
    finalists: Annotated[int, BESIDE_TRIALS] = setting(
        0, "Trials that get a test-split evaluation; none can yet", ge=0, le=0
    )


class Config(Section):
    """All the settings of one trial. Make one with `make_config`."""

    data: Data = Data()
    depth: Depth = Depth()
    augment: Augment = Augment()
    ssl: Ssl = Ssl()
    model: Model = Model()
    train: Train = Train()
    eval: Eval = Eval()
