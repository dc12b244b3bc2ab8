"""Which architecture some weights are of, from what timm, transformers or we store with them."""

import json
import logging
import re
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import torch

from ssl_lib.config.architecture import TRANSFORMERS, Architecture, Normalization
from ssl_lib.config.user_code import IN_A_FILE
from ssl_lib.data.inputs.rgb import IMAGENET_MEAN, IMAGENET_STD
from ssl_lib.errors import InputError, error_context
from ssl_lib.io.checkpoint import read_metadata
from ssl_lib.io.encoder_files import EXPORTED, PICKLED
from ssl_lib.io.hub import CONFIG, PREPROCESSOR
from ssl_lib.models.initial_weights import InitialWeights, find_initial_weights
from ssl_lib.registry import BACKBONES

Json = dict[str, Any]
# Arguments that would have a library fetch or open something, and those that we set ourselves.
NOT_FOR_TIMM = r"pretrained.*|checkpoint_path|cache_dir|num_classes|in_chans|features_only"
NOT_FOR_TRANSFORMERS = (
    r"_.*|.*_implementation|auto_map|architectures|id2label|label2id|num_labels|num_channels"
    r"|(torch_)?dtype|transformers_version|return_dict|quantization_config"
)
IMAGENET = IMAGENET_MEAN, IMAGENET_STD
USUAL_PROCESSOR = {
    "image_processor_type": "BitImageProcessor",
    "size": {"shortest_edge": 256},
    "crop_size": {"height": 224, "width": 224},
    "image_mean": IMAGENET_MEAN,
    "image_std": IMAGENET_STD,
}
log = logging.getLogger(__name__)


def architecture_for(init: str, asked: str | None, default: str) -> Architecture:
    """The backbone of a trial that starts from these weights."""
    try:
        weights = find_initial_weights(init)
    except InputError:  # a config can be made without them, and the plan then refuses it
        return Architecture.named(asked or default)
    with error_context("model.init"):
        if asked and re.fullmatch(IN_A_FILE, asked):
            return Architecture.named(asked)
        stated = stated_architecture(weights)
        if stated and asked in (None, stated.name):
            stated.load()  # here, so that an error names the weights
            return stated
    if asked:  # such as one of the built-in ResNets, for weights that timm has described
        statistics = stated.normalization if stated else None
        return replace(Architecture.named(asked), normalization=statistics)
    return Architecture.named(fitting_backbone(weights) or default)


def stated_architecture(weights: InitialWeights) -> Architecture | None:
    """None for a bare checkpoint, which has nothing but its keys."""
    if (metadata := read_metadata(str(weights.path))) and "settings" in metadata:
        return stored_architecture(metadata, str(weights.path))
    config = config_beside(weights.path)
    if "model_type" in config:
        return of_transformers(config, processor_beside(weights.path))
    return of_timm(config) if isinstance(config.get("architecture"), str) else None


def config_beside(path: Path, name: str = CONFIG) -> Json:
    file = path.with_name(name)
    if path.name not in (EXPORTED, PICKLED) or not file.is_file():
        return {}
    try:
        return dict(json.loads(file.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{file} is damaged: {error}.") from None


def timm_card(config: Json) -> Json:
    """timm's `pretrained_cfg`, whose entries older files have at the top."""
    return config.get("pretrained_cfg", config)


def of_timm(config: Json) -> Architecture:
    card, given = timm_card(config), config.get("model_args", {})
    arguments = {k: v for k, v in given.items() if not re.fullmatch(NOT_FOR_TIMM, k)}
    if card.get("fixed_input_size"):
        arguments.setdefault("img_size", card["input_size"][-1])
    name = config["architecture"].partition(".")[0]
    statistics = normalization_of(card.get("mean", IMAGENET_MEAN), card.get("std", IMAGENET_STD))
    is_usual = name in BACKBONES and statistics == IMAGENET
    return Architecture(name, json.dumps(arguments), None if is_usual else statistics)


def of_transformers(config: Json, processor: Json) -> Architecture:
    vision = config.get("vision_config")  # of a model such as CLIP, which also reads text
    if vision is not None:
        config = {"model_type": f"{config['model_type']}_vision_model"} | vision
    arguments = {k: v for k, v in config.items() if not re.fullmatch(NOT_FOR_TRANSFORMERS, k)}
    if "mask_ratio" in arguments:  # or an MAE would hide most of each image from itself
        arguments["mask_ratio"] = 0.0
    statistics = normalization_of(0, 1)
    if processor.get("do_normalize", True):
        statistics = normalization_of(processor["image_mean"], processor["image_std"])
    return Architecture(TRANSFORMERS + str(config["model_type"]), json.dumps(arguments), statistics)


@cache
def processor_beside(path: Path) -> Json:
    """The settings of transformers' image processor, with its class's defaults filled in."""
    from transformers import AutoImageProcessor

    if not config_beside(path, PREPROCESSOR):
        log.warning("%s has no %s, so it gets ImageNet's preprocessing.", path.parent, PREPROCESSOR)
        return USUAL_PROCESSOR
    try:
        processor = AutoImageProcessor.from_pretrained(path.parent, trust_remote_code=False)
    except (ValueError, OSError, TypeError) as error:
        raise InputError(f"{path.with_name(PREPROCESSOR)}: {error}") from None
    return {"do_normalize": hasattr(processor, "image_mean")} | json.loads(
        processor.to_json_string()
    )


def normalization_of(mean: Any, std: Any) -> Normalization:
    """Each may be one number for all the colours."""
    means, stds = (each if isinstance(each, list | tuple) else [each] * 3 for each in (mean, std))
    return tuple(map(float, means[:3])), tuple(map(float, stds[:3]))


def fitting_backbone(weights: InitialWeights) -> str | None:
    """The first built-in backbone that a bare checkpoint fits."""
    tensors = weights.tensors()
    for name, kind in BACKBONES.items():
        with torch.device("meta"):  # only the shapes are needed
            candidates = [kind(), kind.with_channels(kind(), 4)]
        for backbone in candidates:
            try:
                weights.state_for(backbone, tensors)
            except InputError:
                continue
            return name
    return None


def stored_form(architecture: Architecture) -> Json:
    """What a checkpoint records. Of a user's file that is its digest, never its code."""
    stored: Json = {"arguments": json.loads(architecture.arguments)}
    stored["normalization"] = architecture.normalization
    if architecture.source is not None:
        stored["digest"] = architecture.digest
    return stored


def with_architecture(metadata: Json, architecture: Architecture) -> Json:
    """A checkpoint's metadata, for the same weights in another backbone."""
    settings = metadata["settings"] | {"model.backbone": architecture.name}
    return metadata | {"settings": settings, "architecture": stored_form(architecture)}


def stored_architecture(metadata: Json, address: str) -> Architecture:
    """The architecture of one of our own checkpoints, which is at `address`."""
    name, stored = metadata["settings"]["model.backbone"], metadata.get("architecture", {})
    statistics = stored.get("normalization") and normalization_of(*stored["normalization"])
    if re.fullmatch(IN_A_FILE, name):
        return replace(own_architecture(name, stored, address), normalization=statistics)
    pattern = NOT_FOR_TRANSFORMERS if name.startswith(TRANSFORMERS) else NOT_FOR_TIMM
    given = stored.get("arguments", {}).items()
    arguments = {k: v for k, v in given if not re.fullmatch(pattern, k)}
    return Architecture(name, json.dumps(arguments), statistics)


def own_architecture(name: str, stored: Json, address: str) -> Architecture:
    if architecture := Architecture.remembered(name, stored.get("digest", "")):
        return architecture
    raise InputError(
        f"{address} holds weights for {name}, which you have not used on this machine. No stored "
        "code is run unasked, so name that file yourself, with --set "
        "model.backbone=FILE.py:FUNCTION for `export` or `embed`, or with load_encoder's backbone. "
        "It is remembered from then on."
    )
