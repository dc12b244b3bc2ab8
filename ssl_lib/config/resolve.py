"""From a recipe, a method and a user's values to a checked `Config`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from pydantic import ValidationError

from ssl_lib.config.architecture import Architecture
from ssl_lib.config.declare import Section
from ssl_lib.config.defaults import Defaults, Start, with_xy
from ssl_lib.config.keys import (
    Key,
    declared_keys,
    flatten,
    keys_for,
    later_defaults,
    nest,
    parse_all,
)
from ssl_lib.config.method_code import MethodCode
from ssl_lib.config.recipes import DEFAULT_RECIPE, RECIPES
from ssl_lib.config.settings import Config, Ssl, Views
from ssl_lib.errors import InputError
from ssl_lib.io.digests import digest_bytes

AnySection = TypeVar("AnySection", bound=Section)
METHOD = Key("ssl.method", Ssl.model_fields["method"])
BLUR_SIGMAS = ("augment.blur_sigma_min", "augment.blur_sigma_max")
CHECKPOINTS = {  # the files that each view synthesiser's authors have released
    "adampi": "adampi_32p.pth or adampi_64p.pth",
    "mine": "checkpoint.pth, with its params.yaml beside it",
}


def make_config(settings: Mapping[str, Any], *, recipe: str = DEFAULT_RECIPE) -> Config:
    """A recipe's config with `settings` over it, given by dotted name or as nested sections."""
    if recipe not in RECIPES:
        raise InputError(f"recipe: {recipe!r} is not allowed. Allowed: {' or '.join(RECIPES)}.")
    name = METHOD.parse(flatten(settings).get(METHOD.name, METHOD.field.default))
    code = MethodCode.read(name)
    return resolve(settings, partial(Defaults.current(recipe, [code]).for_method, code), code)


def resolve(
    settings: Mapping[str, Any],
    defaults_for: Callable[[Start], dict[str, Any]],
    code: MethodCode,
    choose_architecture: Callable[..., Architecture] = Architecture.chosen,
) -> Config:
    """As `make_config`, for a method that has been read already, and its defaults."""
    method, given = code.load(), with_xy(parse_all(settings, keys_for(code)))
    defaults, init = defaults_for("scratch"), given.get("model.init")
    chosen = choose_architecture(given.get("model.backbone"), defaults["model.backbone"], init)
    backbone = chosen.load()
    if init:
        defaults = defaults_for("pretrained" if backbone.has_bn else "pretrained without BN")
    if not given.keys().isdisjoint(BLUR_SIGMAS):  # a recipe's named blur would override them
        defaults = defaults | {"augment.blur_strength": None}
    tree = nest(defaults | given | {"model.backbone": chosen.name, "model.resolved": chosen})
    tree["data"]["crop_size"] = backbone.nearest_size(tree["data"]["crop_size"])
    try:
        ssl = Ssl.of(code, tree.get("ssl", {}))
    # Each value is valid on its own, so this comes from a user's validator.
    except ValidationError as error:
        raise InputError(f"ssl.options: {error.errors()[0]['msg']}") from None
    config = Config.model_validate(tree | {"ssl": ssl})
    check(config)
    with code.error_context():
        method.check(config)
    return config


def with_values(section: AnySection, values: Mapping[str, Any]) -> AnySection:
    """A copy with these settings replaced. They are not checked, and nothing follows from them."""
    changes = {}
    for name, value in nest(values).items():
        is_section = isinstance(value, dict)
        changes[name] = with_values(getattr(section, name), value) if is_section else value
    return section.model_copy(update=changes)


def check(config: Config) -> None:
    keys = declared_keys()
    for low in keys:
        high = low.replace("_min", "_max")
        if high == low or high not in keys:
            continue
        least, most = keys[low].value_in(config), keys[high].value_in(config)
        if least > most:
            raise InputError(f"{low} ({least}) is above {high} ({most}).")
    # `needs_geometry` comes first, because it also checks the corruptions' names.
    uses_depth = config.eval.needs_geometry or config.needs_depth
    exact_depth = uses_depth and config.depth.source == "scenes"
    if exact_depth and (config.data.source != "scenes" or config.data.unlabelled):
        raise InputError(
            "depth.source: scenes knows only the depth of data.source: scenes. "
            "For other images, use dpt or a folder of your own maps."
        )
    if (held_out := config.data.selection_fraction + config.data.test_fraction) >= 1:
        raise InputError(
            f"data.selection_fraction and data.test_fraction add up to {held_out:g}, which leaves "
            "nothing to train on."
        )
    ssl = config.ssl
    if ssl.label_fraction and not ssl.code.load().uses_labels:
        raise InputError(
            f"ssl.label_fraction is {ssl.label_fraction:g}, but {ssl.method} cannot use labels. "
            "Set it to 0, or use ssl.method: moco."
        )
    if ssl.num_views < (least := ssl.code.load().min_views):
        raise InputError(f"ssl.num_views is {ssl.num_views}, but {ssl.method} needs {least}.")
    if config.views.mode != "none":
        check_views(config.views, config.depth.channel)


def check_views(views: Views, depth_channel: bool) -> None:
    if views.has_network and not views.checkpoint:
        raise InputError(
            f"views.synthesizer: {views.synthesizer} needs views.checkpoint, the authors' "
            f"{CHECKPOINTS[views.synthesizer]}; docs/views.md says where to get them. "
            "layered needs no weights."
        )
    if views.synthesizer != "imported":
        return
    if not views.folder:
        raise InputError("views.synthesizer: imported needs views.folder, where the views are.")
    if views.mode == "online":
        raise InputError("views.mode: online renders views, so imported ones need cached.")
    if depth_channel:
        raise InputError("Imported views have no depth of their own, so depth.channel must be off.")


def all_settings(config: Config) -> dict[str, Any]:
    return {name: key.value_in(config) for name, key in keys_for(config.ssl.code).items()}


def effective_settings(config: Config) -> dict[str, Any]:
    """The settings that have an effect. Two configs that agree on these are the same trial."""
    code = config.ssl.code
    settings = {
        k: key.value_in(config) for k, key in keys_for(code).items() if key.has_effect_in(config)
    }
    files = {"ssl.method_file": code.source, "model.backbone_file": config.model.resolved.source}
    return settings | {name: digest_bytes(source) for name, source in files.items() if source}


def changed_since(stored: Mapping[str, Any], config: Config) -> dict[str, tuple[Any, Any]]:
    """Each setting that differs from a stored trial's, with its old and its new value.

    A setting that is newer than the trial counts as having had its declared default.
    """
    now, keys = effective_settings(config), declared_keys()
    before = {name: keys[name].field.default for name in now if name in keys}
    before |= later_defaults(config.ssl.code) | dict(stored)
    return {k: (v, now.get(k)) for k, v in before.items() if now.get(k, ...) != v}
