"""Finds what a backbone has to declare by running its network, which need not know of us."""

import copy
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from torch.utils.flop_counter import FlopCounterMode

from ssl_lib.data.inputs.rgb import RGB
from ssl_lib.errors import InputError
from ssl_lib.models.backbone import BackboneCost
from ssl_lib.models.libraries.wrapped import WrappedBackbone

TRIAL_SIZES = (96, 128)  # a network that takes both is thought to take any
# The usual names of the containers whose members are a network's blocks.
STACKS = ("network", "vision_model", "encoder", "features", "stages", "blocks", "layers", "layer")


@dataclass(frozen=True)
class Trace:
    """What one image's pass through a network has shown."""

    side: int
    features: Any
    called: list[str]  # the modules, in order
    flops: int
    activations: int


@torch.no_grad()
@torch.random.fork_rng([])  # or a seed would give a process's first trial other weights
def inspect(kind: type[WrappedBackbone]) -> None:
    """Sets the declarations of this class."""
    backbone = kind().eval().requires_grad_(False)
    declared: dict[str, Any] = backbone.declared()
    native_size, patch_size = declared.pop("fixed_size"), declared.pop("patch_size")
    kind.size_multiple = patch_size or 1
    try:
        *_, trace = (traced(backbone, kind.nearest_size(side)) for side in TRIAL_SIZES)
    except Exception:  # each library has its own way to refuse a size
        if not native_size:
            raise
        kind.fixed_size, trace = native_size, traced(backbone, native_size)
    if not isinstance(trace.features, Tensor) or trace.features.ndim != 2:
        found = tuple(getattr(trace.features, "shape", ())) or type(trace.features).__name__
        raise InputError(f"it must give features of the shape (N, width), and gives {found}.")

    declared["normalization"] = kind.normalization or declared.get("normalization")
    for name, value in declared.items():
        setattr(kind, name, value)
    kind.width, kind.stem = trace.features.shape[1], stem_of(backbone, trace)
    kind.has_bn = any(isinstance(x, nn.modules.batchnorm._BatchNorm) for x in backbone.modules())
    kind.block_names = block_names(backbone, trace.called)
    kind.stored_keys = {f"network.{key}": stored for key, stored in backbone.file_keys().items()}
    parameters, pixels = sum(each.numel() for each in backbone.parameters()), trace.side**2
    kind.cost = BackboneCost(parameters, trace.flops / pixels, 4 * trace.activations / pixels)
    if patch_size and can_hide_patches(backbone, trace.side, patch_size):
        kind.patch_size = patch_size


def traced(backbone: WrappedBackbone, side: int) -> Trace:
    called: list[str] = []
    sizes: list[int] = []

    def count(layer: nn.Module, inputs: object, output: object) -> None:
        if isinstance(output, Tensor) and not any(layer.children()):
            sizes.append(output.numel())

    hooks = []
    for name, layer in backbone.named_modules():
        hooks.append(layer.register_forward_pre_hook(partial(note_call, called, name)))
        hooks.append(layer.register_forward_hook(count))
    try:
        with FlopCounterMode(display=False) as counter:
            features = backbone(torch.rand(1, RGB.channels, side, side))
    finally:
        for hook in hooks:
            hook.remove()
    return Trace(side, features, called, counter.get_total_flops(), sum(sizes))


def note_call(called: list[str], name: str, *_: object) -> None:
    called.append(name)


def stem_of(backbone: WrappedBackbone, trace: Trace) -> str | None:
    """The first layer that has weights, if it is a plain convolution of the three colours."""
    for name in trace.called:
        layer = backbone.get_submodule(name)
        if isinstance(layer, nn.Conv2d | nn.Linear):
            reads_pixels = getattr(layer, "in_channels", None) == RGB.channels
            return name if reads_pixels and layer.groups == 1 and can_widen(layer) else None
    return None


def can_widen(stem: nn.Module) -> bool:
    """Whether a further channel with weights of 0 changes nothing, as starting weights need."""
    wider, images = copy.deepcopy(stem), torch.rand(1, RGB.channels + 1, 64, 64)
    wider.weight = nn.Parameter(pad(stem.get_parameter("weight"), (0, 0, 0, 0, 0, 1)))
    return torch.allclose(wider(images), stem(images[:, : RGB.channels]), atol=1e-4)


def block_names(backbone: WrappedBackbone, called: list[str]) -> list[list[str]]:
    """A block starts at each member of a stack that has weights, in the order in which they run.

    Normalisation joins the block before it, and loose parameters, such as a class token, the first.
    """

    def first_call(name: str) -> int:
        within = (n for n, each in enumerate(called) if f"{each}.".startswith(f"{name}."))
        return next(within, len(called))

    modules = dict(backbone.named_modules())
    members = list(members_of(backbone, ""))
    blocks: list[list[str]] = [[name for name in members if name not in modules]]
    has_started = False
    for name in sorted(filter(modules.__contains__, members), key=first_call):
        has_weights = any(each.ndim > 1 for each in modules[name].parameters())
        if has_weights and has_started and first_call(name) < len(called):
            blocks.append([])
        has_started |= has_weights
        blocks[-1].append(name)
    return blocks


def members_of(stack: nn.Module, prefix: str) -> Iterator[str]:
    yield from (prefix + name for name, _ in stack.named_parameters(recurse=False))
    for name, child in stack.named_children():
        yield from members_of(child, f"{prefix}{name}.") if name in STACKS else [prefix + name]


def can_hide_patches(backbone: WrappedBackbone, side: int, patch_size: int) -> bool:
    """Whether shuffling its patches only shuffles its output, as in a plain ViT."""
    images, order = (
        torch.rand(1, RGB.channels, side, side),
        torch.randperm((side // patch_size) ** 2),
    )
    with suppress(Exception):  # any other network lacks one of the parts that are looked for
        shuffled = backbone.visible_tokens(images, order[None])[0, -len(order) :]
        expected = backbone.feature_map(images)[0].flatten(1).T[order]
        return shuffled.shape[1] == backbone.width and torch.allclose(shuffled, expected, atol=1e-3)
    return False
