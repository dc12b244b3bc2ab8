"""Builds the method that a config names, and refuses a network that could not be trained."""

from dataclasses import replace
from typing import cast

import torch

from ssl_lib.augment.augmenter import Augmenter
from ssl_lib.config.settings import NEW_RESNET, Config
from ssl_lib.data.inputs.base import InputLayout
from ssl_lib.device.seeding import seeded
from ssl_lib.errors import InputError
from ssl_lib.methods.base import Method, encoder_of, projector_of
from ssl_lib.models.backbone import Backbone, make_backbone
from ssl_lib.models.batch_norm import batch_norm_layers
from ssl_lib.models.initial_weights import InitialWeights
from ssl_lib.models.resnet import ResNet
from ssl_lib.train.data_parallel import SEVERAL_WORKERS
from ssl_lib.train.optimizer_state import OptimizerState
from ssl_lib.train.parameter_groups import parameter_groups
from ssl_lib.train.schedule import Schedule


def make_method(config: Config, weights: InitialWeights | None = None) -> Method:
    """On the CPU, with its first weights drawn from `train.seed`."""
    with seeded(config.train.seed, torch.device("cpu")):
        inputs = InputLayout.of(config)
        backbone = make_backbone(config.model.architecture, inputs.channels, inputs.bands)
        if weights:
            weights.load_into(backbone)
        if config.model.zero_init_residual and NEW_RESNET.holds(config):
            cast(ResNet, backbone).zero_residuals()
        backbone.freeze(config.model.trainable_blocks, config.model.freeze_bn)
        check_depth_can_be_learnt(config, backbone)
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
    features = torch.zeros(1, config.model.architecture.load().width)
    width = projector_of(method.eval())(features).shape[1]
    method.train()
    return width


def checkpoint_bytes(config: Config) -> tuple[int, int]:
    """Of the encoder, and of all that training goes on from."""
    method = make_method(config)
    state = OptimizerState(method, config.train, torch.device("cpu"), "fp32")
    best, last = encoder_of(method).stored_state(), state.tensors()
    return sum(x.nbytes for x in best.values()), sum(x.nbytes for x in last.values())


def check_depth_can_be_learnt(config: Config, backbone: Backbone) -> None:
    if config.depth.channel and not backbone.get_parameter(f"{backbone.stem}.weight").requires_grad:
        raise InputError(
            f"model.trainable_blocks freezes the first of {len(backbone.blocks())} blocks, which "
            "has to learn to read depth.channel. Leave out one of the two."
        )


def view_sizes(config: Config) -> dict[int, str]:
    """Each side that a trial's views have, with the setting that gives it."""
    augmenter = Augmenter.of(config)
    sizes = {augmenter.size: "data.crop_size"}
    for side in map(augmenter.in_whole_patches, Schedule(config.train, 1).crop_sizes(*sizes)):
        sizes.setdefault(side, "train.start_size")
        if config.augment.small_crops:
            sizes.setdefault(replace(augmenter, size=side).small_crop_size, "augment.small_crops")
    return sizes


def check_view_sizes(config: Config) -> None:
    fixed_size = config.model.architecture.load().fixed_size
    for side, key in view_sizes(config).items() if fixed_size else ():
        if side != fixed_size:
            raise InputError(
                f"{key} gives views of {side} px, but {config.model.backbone} takes only "
                f"{fixed_size} px."
            )


def check_model(config: Config, weights: InitialWeights | None, workers: int) -> None:
    """Tries out starting weights, a teacher, a user's method, and any backbone but a ResNet."""
    code, kind, model = config.ssl.code, config.model.architecture.load(), config.model
    is_plain = not (weights or code.source or code.load().encoder_options or model.trainable_blocks)
    if is_plain and issubclass(kind, ResNet):
        return  # nothing can be wrong, and building it takes seconds
    with code.error_context():
        method = make_method(config, weights)
        embedding_width(method, config)
        parameter_groups(method, method.parameter_groups(), config.train)
    if workers > 1:
        batch_norm_layers(method.backbone, SEVERAL_WORKERS)
    for side, key in () if issubclass(kind, ResNet) else view_sizes(config).items():
        try:
            with torch.no_grad():
                method.backbone.eval()(torch.zeros(1, InputLayout.of(config).channels, side, side))
        except Exception as error:  # each library has its own way to refuse a size
            raise InputError(
                f"{key} gives views of {side} px, on which {model.backbone} fails: {error}"
            ) from None
