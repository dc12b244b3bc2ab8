"""Builds the method that a config names, and refuses a network that could not be trained."""

from dataclasses import replace

import torch

from ssl_lib.augment.augmenter import Augmenter
from ssl_lib.config.settings import Config
from ssl_lib.data.inputs.base import InputLayout
from ssl_lib.device.seeding import seeded
from ssl_lib.errors import InputError
from ssl_lib.methods.base import Method, encoder_of, projector_of
from ssl_lib.models.backbone import make_backbone
from ssl_lib.models.batch_norm import batch_norm_layers
from ssl_lib.models.initial_weights import InitialWeights
from ssl_lib.models.resnet import ResNet
from ssl_lib.registry import BACKBONES
from ssl_lib.train.data_parallel import SEVERAL_WORKERS
from ssl_lib.train.parameter_groups import parameter_groups
from ssl_lib.train.schedule import Schedule


def make_method(config: Config, weights: InitialWeights | None = None) -> Method:
    """On the CPU, with its first weights drawn from `train.seed`."""
    with seeded(config.train.seed, torch.device("cpu")):
        backbone = make_backbone(config.model.backbone, InputLayout.of(config).channels)
        if weights:
            weights.load_into(backbone)
        method = config.ssl.code.load()(backbone, backbone.width, config.ssl.options)
    if getattr(method, "backbone", None) is not backbone:
        raise InputError(f"ssl.method: {config.ssl.method} must keep its encoder as self.backbone.")
    if type(encoder_of(method)) is not type(backbone):
        raise InputError(
            f"ssl.method: the encoder_name of {config.ssl.method} is {method.encoder_name!r}, "
            "which is neither the backbone nor a copy of it."
        )
    return method.train()


@torch.no_grad()
def embedding_width(method: Method, config: Config) -> int:
    """Of a method that is still on the CPU."""
    features = torch.zeros(1, BACKBONES[config.model.backbone].width)
    width = projector_of(method.eval())(features).shape[1]
    method.train()
    return width


def check_view_sizes(config: Config) -> None:
    """Refuses views of a size that the backbone cannot take."""
    backbone, augmenter = config.model.backbone, Augmenter.of(config)
    multiple = BACKBONES[backbone].size_multiple
    sizes = {"data.crop_size": [augmenter.size]}
    sizes["train.start_size"] = Schedule(config.train, 1).crop_sizes(augmenter.size)
    if config.augment.small_crops:
        small = (replace(augmenter, size=size) for size in sizes["train.start_size"])
        sizes["augment.small_crop_size"] = [each.small_crop_size for each in small]
    for key, sides in sizes.items():
        if wrong := [side for side in sides if side % multiple]:
            raise InputError(
                f"{key} gives views of {wrong[0]} px, but {backbone} needs a multiple of "
                f"{multiple}."
            )


def check_model(config: Config, weights: InitialWeights | None, workers: int) -> None:
    """Tries out starting weights, a user's method, and a backbone of any unfamiliar kind."""
    if not (weights or config.ssl.code.source) and issubclass(
        BACKBONES[config.model.backbone], ResNet
    ):
        return  # nothing can be wrong, and building it takes seconds
    with config.ssl.code.error_context():
        method = make_method(config, weights)
        embedding_width(method, config)
        parameter_groups(method, method.parameter_groups(), config.train)
    if workers > 1:
        batch_norm_layers(method.backbone, SEVERAL_WORKERS)
