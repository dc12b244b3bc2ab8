"""Sorts a network's parameters into groups that share a learning rate and a weight decay."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor, nn

from ssl_lib.config.settings import Train
from ssl_lib.errors import InputError
from ssl_lib.registry import OPTIMIZERS

Scheduled = float | Callable[[float], float]  # a number, or a function of the progress


@dataclass(frozen=True)
class ParameterGroup:
    params: list[nn.Parameter]
    weight_decay: Scheduled
    lr_scale: Scheduled = 1.0
    fix_lr: bool = False
    factor: float = 1.0  # `train.backbone_lr_scale`, if these are the backbone's

    def at(self, lr: float, progress: float) -> dict[str, float]:
        """The optimiser's values for this group, in a step whose base learning rate is `lr`."""
        scale, decay = (
            x(progress) if callable(x) else x for x in (self.lr_scale, self.weight_decay)
        )
        return {"lr": lr * scale * self.factor, "weight_decay": decay}


def parameter_groups(
    network: nn.Module, own_groups: Iterable[Mapping[str, Any]], train: Train
) -> list[ParameterGroup]:
    """A method's own groups, and one for the rest. Frozen parameters are in none."""
    rest = {id(each): each for each in network.parameters() if each.requires_grad}
    groups = []
    for own in own_groups:
        if "params" not in own or own.keys() - {"params", "lr_scale", "weight_decay", "fix_lr"}:
            raise InputError(
                "ssl.method: a parameter group has params, and may have lr_scale, weight_decay and "
                f"fix_lr, but one has {', '.join(own) or 'nothing'}."
            )
        given = [own["params"]] if isinstance(own["params"], Tensor) else own["params"]
        try:
            params = [rest.pop(id(each)) for each in given if each.requires_grad]
        except KeyError:
            raise InputError(
                "ssl.method: a parameter is in two groups, or is not one of the method's own."
            ) from None
        groups.append(
            ParameterGroup(**{"weight_decay": train.weight_decay, **own, "params": params})
        )
    groups.append(ParameterGroup(list(rest.values()), train.weight_decay))
    if train.backbone_lr_scale != 1:
        backbone, scale = network.get_submodule("backbone"), train.backbone_lr_scale
        groups = [part for group in groups for part in scaling(group, backbone, scale)]
    if not OPTIMIZERS[train.optimizer].decays_every_parameter:
        groups = [part for group in groups for part in exempting_vectors(group)]
    return [group for group in groups if group.params]


def scaling(
    group: ParameterGroup, backbone: nn.Module, scale: float
) -> tuple[ParameterGroup, ParameterGroup]:
    """The group's parameters outside the backbone, and those inside it with a scaled rate."""
    inside = {id(each) for each in backbone.parameters()}
    return (
        replace(group, params=[each for each in group.params if id(each) not in inside]),
        replace(group, params=[each for each in group.params if id(each) in inside], factor=scale),
    )


def exempting_vectors(group: ParameterGroup) -> tuple[ParameterGroup, ParameterGroup]:
    """The group's weights, and its biases and normalisation parameters without weight decay."""
    return (
        replace(group, params=[each for each in group.params if each.ndim > 1]),
        replace(group, params=[each for each in group.params if each.ndim <= 1], weight_decay=0.0),
    )
