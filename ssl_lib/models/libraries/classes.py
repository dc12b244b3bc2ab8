"""Makes the `Backbone` class of an architecture that is not one of the built-in ones."""

from functools import cache

from ssl_lib.config.architecture import Architecture
from ssl_lib.errors import InputError
from ssl_lib.models.backbone import Backbone
from ssl_lib.models.libraries.from_file import OwnBackbone
from ssl_lib.models.libraries.from_timm import TimmBackbone
from ssl_lib.models.libraries.from_transformers import TransformersBackbone
from ssl_lib.models.libraries.inspection import inspect
from ssl_lib.registry import BACKBONES

BASES = {"timm": TimmBackbone, "transformers": TransformersBackbone, "own": OwnBackbone}


@cache
def backbone_class(architecture: Architecture) -> type[Backbone]:
    declared = {"architecture": architecture, "normalization": architecture.normalization}
    if architecture.library == "built-in":  # with weights that have a normalisation of their own
        return type(architecture.name, (BACKBONES[architecture.name],), declared)
    base = BASES[architecture.library]
    kind = type(base.__name__, (base,), declared)
    try:
        inspect(kind)
    except Exception as error:  # from another's code, which may raise anything
        if str(error).startswith("model.backbone:"):
            raise
        cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(f"{architecture.name} cannot be used as a backbone: {cause}") from None
    return kind
