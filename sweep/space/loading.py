"""Finds a space's file and lays `--demo` and `--set` over it."""

import filecmp
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ssl_lib.config.corruptions import MEMBERS
from ssl_lib.config.defaults import XY
from ssl_lib.config.keys import OPTIONS, declared_keys, find_key, flatten, nest, parse_all
from ssl_lib.config.method_code import MethodCode
from ssl_lib.config.resolve import METHOD
from ssl_lib.errors import InputError, did_you_mean, error_context
from ssl_lib.io.addresses import check_reachable, is_remote, opened
from sweep.space.demo import demo_settings, demo_strategy, has_own_backbone, recipe_keys
from sweep.space.published import Published
from sweep.space.reading import MAX_BYTES, read_yaml
from sweep.space.space import COMPARED, FOLLOWING_INIT, Space, keys_of_all
from sweep.space.strategy import STRATEGY_KEYS, Objective, Strategy
from sweep.space.syntax import named_specs, parse_parameter, parse_parameters, syntax_notes

SECTIONS = ("parameters", "config", "baseline", "published")
IGNORED = ("program", "command")  # W&B's agent needs these; here the program is fixed
UNSUPPORTED = {"metric.target", "metric.impute", "early_terminate.strict"}
# A user who sets one of these expects it to be used.
VIEW_SOURCES = ("views.checkpoint", "views.folder")
RECORDED = "recorded"  # what a sweep adds to its own copy of the space
OTHER_OBJECTIVES = "metric.others"
CLASS_WEIGHT = "eval.class_weight"
TOP_LEVEL = (*Strategy.model_fields, *SECTIONS, *IGNORED, RECORDED)


def shipped_spaces() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    folders = package.parent / "search_spaces", package / "search_spaces"  # a checkout's; a wheel's
    return {file.stem: file for folder in folders for file in sorted(folder.glob("*.yaml"))}


def find_space(space: str | os.PathLike[str]) -> str:
    if is_remote(space):  # a sweep's own copy
        check_reachable(str(space), "SPACE")
        return str(space)
    path, shipped = Path(os.path.expanduser(space)), shipped_spaces()
    if os.path.exists(path) and not path.is_dir():
        return str(path)
    if str(space) in shipped:
        return str(shipped[str(space)])
    raise InputError(f"{space} is not a file, nor one of the shipped spaces: {', '.join(shipped)}.")


def is_shipped(space: str | os.PathLike[str]) -> bool:
    """A copy counts too, such as a checkout's own beside an installed package."""
    path = Path(find_space(space))
    shipped = shipped_spaces().get(path.stem)
    return bool(shipped and path.is_file() and filecmp.cmp(path, shipped, shallow=False))


def load_space(
    space: str | os.PathLike[str], overrides: Mapping[str, Any], demo: bool = False
) -> Space:
    path = find_space(space)
    with error_context(path):
        document = read_document(path)
    return space_from(document, path, overrides, demo)


def space_of_mapping(content: Mapping[str, Any], overrides: Mapping[str, Any], demo: bool) -> Space:
    with error_context("space"):
        document = checked_document(as_plain(content))
    return space_from({"name": Strategy().name} | document, "space", overrides, demo)


def as_plain(value: Any) -> Any:
    """A copy, with the types that YAML would give for paths, arrays, tuples and ranges."""
    if isinstance(value, Mapping):
        return {name: as_plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple | range):
        return [*map(as_plain, value)]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def space_from(
    document: dict[str, Any], path: str, overrides: Mapping[str, Any], demo: bool = False
) -> Space:
    """`path` is where the document is from. It names the space, unless the document does."""
    with error_context("--set"):
        overrides = set_baseline(document, overrides)
        published = overrides.pop("published", document.get("published"))
        for name in (name for name in overrides if name.startswith("published.")):
            raise InputError(f"{name}: published can only be replaced whole, or set to null.")
        chosen = method_in(overrides)
    with error_context(path):
        written = methods_in(document)
        trained = chosen or written or [METHOD.field.default]
        named = trained + written + method_in(section_of(document, "baseline"))
        methods = {name: MethodCode.read(name) for name in named}
        keys = keys_of_all(methods.values())
        notes = [
            f"`{name}` is ignored: ssl-sweep runs the trials."
            for name in IGNORED
            if name in document
        ]
        top = {name: value for name, value in document.items() if name in Strategy.model_fields}
        strategy = {"name": Path(path).stem} | parse_strategy(top)
        parameters = parse_parameters(document.get("parameters") or {}, keys)
        notes += syntax_notes(document.get("parameters") or {}, keys)
        fixed, baseline = (
            parse_all(section_of(document, name), keys) for name in ("config", "baseline")
        )
        recorded = section_of(document, RECORDED)
        defaulted = fixed.keys() - recorded.get("given", fixed)
        if recorded:  # what a sweep had that is older than these settings
            fixed = {"eval.seeds": 0, "eval.probe": "sgd", "eval.shots": None} | fixed
        for name in fixed.keys() & parameters.keys():
            raise InputError(f"{name} is given twice: in config and in parameters.")
    for name, parameter in parameters.items():
        if parameter.values and len(parameter.values) == 1:
            fixed[name] = parameter.values[0]

    with error_context("--set"):
        top = {k: v for k, v in overrides.items() if k.partition(".")[0] in Strategy.model_fields}
        settings = parse_all(
            {k: v for k, v in overrides.items() if k not in top}, keys | STRATEGY_KEYS
        )
        if demo:
            swept = parameters.keys() - fixed.keys()
            shrunk = demo_settings(settings.get("data.source", "scenes"), fixed)
            if has_own_backbone(trained, {*parameters, *filter(fixed.get, fixed), *settings}):
                del shrunk["model.backbone"]
            notes += [f"--demo fixes {name} at {shrunk[name]}." for name in swept & shrunk.keys()]
            replaced = recipe_keys(trained) - parameters.keys()
            fixed = {name: value for name, value in fixed.items() if name not in replaced}
            strategy, fixed = demo_strategy(strategy), fixed | shrunk
        # Setting a whole section, as in early_terminate=null, replaces it.
        strategy = {k: v for k, v in strategy.items() if k.partition(".")[0] not in top}
        strategy |= parse_strategy(top)
        if settings.get("views.xy") is not None:  # it replaces the file's x and y
            fixed, parameters = ({k: x[k] for k in x if k not in XY} for x in (fixed, parameters))
        if "model.init" in settings:  # a sweep's own copy lists what followed from its weights
            fixed = {k: v for k, v in fixed.items() if k not in defaulted & FOLLOWING_INIT}
        given = (fixed.keys() - defaulted - {*(shrunk if demo else ())}) | settings.keys()
        fixed |= settings
        defaulted -= {*settings, *(shrunk if demo else ()), METHOD.name}

    with error_context(path):
        swept_parameters = {name: each for name, each in parameters.items() if name not in fixed}
        other_objectives: Any = strategy.pop(OTHER_OBJECTIVES, ())
        searched = Objective(name=strategy.get("metric.name")).metric()
        if searched.is_balanced and CLASS_WEIGHT not in {*given, *parameters}:
            fixed[CLASS_WEIGHT] = "balanced"
        loaded = Space(
            Strategy(**nest(strategy)),
            fixed,
            swept_parameters,
            methods,
            baseline,
            notes,
            other_objectives,
            frozenset(defaulted),
            tuple(written),
            frozenset(given),
            published=None if published is None else Published.parse(published),
        )
        check_space(loaded)
    for name in dict.fromkeys([*settings, *filter(fixed.get, VIEW_SOURCES)]):
        for_corruptions = name.startswith("depth.") and loaded.corner_configs[0].eval.needs_geometry
        if (
            keys[name].affects_trials
            and not for_corruptions
            and (why := loaded.why_no_effect(name))
        ):
            notes.append(f"{'--set ' if name in settings else ''}{name} {why}.")
    return loaded


def read_document(path: str) -> dict[str, Any]:
    try:
        with opened(path) if is_remote(path) else open(path, "rb") as file:
            document = read_yaml(file.read(MAX_BYTES + 1))
    except OSError as error:
        raise InputError(f"{error.strerror or error}.") from None
    if not document:
        raise InputError("The file is empty.")
    return checked_document(document)


def checked_document(document: Any) -> dict[str, Any]:
    if not isinstance(document, dict):
        raise InputError("A search space maps names, such as `parameters:`, to their values.")
    for name in map(str, document):
        if name not in TOP_LEVEL:
            misplaced = any(key == name or key.startswith(f"{name}.") for key in declared_keys())
            hint = " It belongs under config." if misplaced else did_you_mean(name, TOP_LEVEL)
            raise InputError(f"{name} is not a key of a search space.{hint}")
    return document


def set_baseline(document: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Moves `baseline=…` and `baseline.KEY=…` into the document, and returns the rest."""
    rest = dict(overrides)
    if "baseline" in rest:
        document["baseline"] = section_of({"baseline": rest.pop("baseline")}, "baseline")
    for name in [name for name in rest if name.startswith("baseline.")]:
        setting = flatten({name.removeprefix("baseline."): rest.pop(name)})
        parse_all({k: v for k, v in setting.items() if not k.startswith(OPTIONS)}, declared_keys())
        document["baseline"] = flatten(section_of(document, "baseline")) | setting
    return rest


def section_of(document: dict[str, Any], name: str) -> dict[str, Any]:
    section = document.get(name) or {}
    if not isinstance(section, dict):
        raise InputError(f"{name} must map settings to their values.")
    return section


def method_in(settings: Mapping[str, Any]) -> list[str]:
    return [METHOD.parse(value) for name, value in flatten(settings).items() if name == METHOD.name]


def methods_in(document: dict[str, Any]) -> list[str]:
    """The methods that a space names.

    They are read first, since they declare the options it may use.
    """
    names = method_in(section_of(document, "config"))
    for name, spec in named_specs(document.get("parameters") or {}, ""):
        if name == METHOD.name:
            names += parse_parameter(METHOD, spec).values or ()
    return names


def parse_strategy(top: dict[str, Any]) -> dict[str, Any]:
    """Checked values by dotted name."""
    top = {k: v for k, v in top.items() if v not in (None, False) or k in STRATEGY_KEYS}
    others = []
    if "metric" in top:
        listed = top["metric"] if isinstance(top["metric"], list) else [top["metric"]]
        top["metric"], *others = [x if isinstance(x, dict) else {"name": x} for x in listed] or [{}]
    for name in flatten(top).keys() & UNSUPPORTED:
        raise InputError(f"W&B's {name} is not supported; leave it out.")
    objectives = (
        nest(parse_all({"metric": objective or {"name": None}}, STRATEGY_KEYS))
        for objective in others
    )
    more = (
        {OTHER_OBJECTIVES: tuple(Objective(**objective["metric"]) for objective in objectives)}
        if others
        else {}
    )
    return parse_all(top, STRATEGY_KEYS) | more


def check_space(space: Space) -> None:
    strategy = space.strategy
    strategy.early_terminate.check()
    strategy.resources.check()
    if re.search(r"[/\\\x00-\x1f]|^\.+$", strategy.name) or len(strategy.name) > 100:
        raise InputError(f"name: {strategy.name!r} cannot name a folder; keep it short, without /.")
    if len(strategy.project) > 128 or re.search(r"[/\\#?%:]", strategy.project):
        raise InputError(f"project: W&B does not allow the name {strategy.project!r}.")
    corner_configs = space.corner_configs  # making them checks them
    if any(config.data.crop_size > config.data.image_size for config in corner_configs):
        space.notes.append("data.crop_size is above data.image_size, so views are only enlarged.")
    names = [objective.name for objective in (strategy.metric, *space.other_objectives)]
    if space.other_objectives and len({*names} - {None}) < len(names):
        raise InputError("metric: each entry of the list must name a different metric.")
    with error_context("baseline"):
        for name in space.baseline:
            if not space.keys[name].affects_trials:
                raise InputError(
                    f"{name} is the same for every encoder, so it belongs under config."
                )
        _ = space.baselines  # making them checks them
    for benchmark, (name, _) in corner_configs[0].eval.archives.items():
        if {*MEMBERS[benchmark]}.isdisjoint(corner_configs[0].eval.corruption_names):
            raise InputError(
                f"{name} is given, but eval.corruptions has none of its corruptions. "
                f"Add {benchmark}, or all."
            )
    for name in corner_configs[0].eval.compare_by or ():
        with error_context("eval.compare_by"):
            find_key(name, space.keys)
        if name not in space.parameters:
            space.notes.append(f"eval.compare_by names {name}, which is not swept.")
    for name in COMPARED:
        if name in space.parameters and name not in space.compared:
            space.notes.append(
                f"eval.compare_by omits {name}, so its values compete from the start."
            )
