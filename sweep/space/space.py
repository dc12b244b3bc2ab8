"""A search space, checked and ready to give configs."""

import math
import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np

from ssl_lib.caches.catalog import RANGE_KEYS, affects_data, data_settings
from ssl_lib.caches.stages.method_stage import method_stages
from ssl_lib.caches.view_catalog import ViewCounts
from ssl_lib.config.architecture import Architecture
from ssl_lib.config.defaults import XY, Defaults, Start
from ssl_lib.config.keys import Key, keys_for, later_defaults, nest
from ssl_lib.config.method_code import MethodCode
from ssl_lib.config.recipes import PRETRAINED
from ssl_lib.config.resolve import METHOD, all_settings, effective_settings, resolve, with_values
from ssl_lib.config.settings import Config
from ssl_lib.errors import InputError
from ssl_lib.evaluate.metrics.base import Metric
from ssl_lib.io.digests import digest
from sweep.space.grid import Params, list_grid
from sweep.space.parameters import MAX_LISTED, Parameter
from sweep.space.published import Published
from sweep.space.strategy import Objective, Strategy

DEFAULT_RUN_CAP = 20
MAX_DATA_VARIANTS = 64
MAX_RANGES = 256
MAX_GROUPS = 1000
MAX_CORNERS = 256
COMPARED = ("ssl.method", "ssl.label_fraction")  # by default, as early scores misrank their values
ONLY_IN_TRAINING = (
    r"(augment|views)\..*|depth\.dropout|.*momentum|train\.(?!epochs|seed|precision).*"
    r"|ssl\.(num_views|label_fraction)|model\.(trainable_blocks|freeze_bn)"
)
NOT_WHEN_FROZEN = rf"{ONLY_IN_TRAINING}|ssl\..*|train\.seed|eval\.every"
FOLLOWING_INIT = {"model.backbone", *PRETRAINED}  # their defaults depend on model.init


def is_frozen(config: Config) -> bool:
    """Whether it is pretrained weights as they are. Version 0.1.0 took those for any trial."""
    return bool(config.model.init) and not (config.train.epochs or config.data.is_first_release)


def shapes_encoder(name: str, config: Config) -> bool:
    return not (is_frozen(config) and re.fullmatch(NOT_WHEN_FROZEN, name))


def identifying_settings(config: Config) -> dict[str, Any]:
    settings = effective_settings(config)
    if is_frozen(config):
        settings = {k: v for k, v in settings.items() if shapes_encoder(k, config)}
    return settings


def identity(config: Config) -> str:
    return digest(identifying_settings(config))


def non_default_settings(config: Config, declared: Mapping[str, Any]) -> dict[str, Any]:
    """What sets a trial apart. A setting that is added later does not change it."""
    settings = effective_settings(config).items()
    declared = {**later_defaults(config.ssl.code), **declared}
    return {k: v for k, v in settings if k not in declared or v != declared[k]}


def stable_name(config: Config, declared: Mapping[str, Any]) -> str:
    return digest(non_default_settings(config, declared))[:6]


def data_identity(config: Config) -> str:
    return digest(data_settings(config))


def keys_of_all(methods: Iterable[MethodCode]) -> dict[str, Key]:
    keys: dict[str, Key] = {}
    for code in methods:
        for name, key in keys_for(code).items():
            if keys.setdefault(name, key).kind is not key.kind:
                raise InputError(
                    f"{name} has another type in {code.name} than in the other methods."
                )
    return keys


@dataclass(frozen=True)
class Space:
    strategy: Strategy
    fixed: dict[str, Any]
    parameters: dict[str, Parameter]
    methods: dict[str, MethodCode]  # read once, so that editing a file changes no running sweep
    baseline: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    other_objectives: tuple[Objective, ...] = ()  # of a list of metrics, those after the first
    # A sweep's own space.yaml lists every setting. These are the ones that nobody gave, and the
    # methods whose defaults they are.
    defaulted: frozenset[str] = frozenset()
    defaulted_for: tuple[str, ...] = ()
    given: frozenset[str] = frozenset()  # the fixed settings that the user wrote
    stored_defaults: Defaults | None = None  # of the sweep that is being resumed
    is_first_release: bool = False  # whether that sweep began with version 0.1.0
    published: Published | None = None
    # Each is found once, so that no file that changes later changes a running sweep.
    architectures: dict[tuple[str | None, ...], Architecture] = field(default_factory=dict)

    @property
    def _known_methods(self) -> dict[str, MethodCode]:
        """With the default one, which a baseline or `train` gets where the method is swept."""
        return {METHOD.field.default: MethodCode(METHOD.field.default)} | self.methods

    @cached_property
    def defaults(self) -> Defaults:
        current = Defaults.current(self.strategy.recipe, self._known_methods.values())
        if not (stored := self.stored_defaults):
            return current
        declared, methods = current.declared | stored.declared, current.methods | stored.methods
        return replace(stored, declared=declared, methods=methods)

    @cached_property
    def _defaults_by_method(self) -> dict[tuple[str, Start], dict[str, Any]]:
        return {}

    def defaults_of(self, method: str, start: Start = "scratch") -> dict[str, Any]:
        if (key := (method, start)) not in self._defaults_by_method:
            code = self._known_methods[method]
            self._defaults_by_method[key] = self.defaults.for_method(code, start)
        return self._defaults_by_method[key]

    def config(self, params: Params) -> Config:
        """The config of one trial. An option goes only to the methods that have it."""
        name = (self.fixed | params).get(METHOD.name, METHOD.field.default)
        code = self._known_methods[name]
        unsuited = self.defaulted if name not in self.defaulted_for else frozenset()
        if params.get("views.xy") is not None:
            unsuited |= self.defaulted & {*XY}
        if "model.init" in params:
            unsuited |= self.defaulted & FOLLOWING_INIT
        settings = {k: v for k, v in self.fixed.items() if k not in unsuited} | params
        known = {k: v for k, v in settings.items() if k in keys_for(code)}
        config = resolve(known, partial(self.defaults_of, name), code, self._architecture)
        return (
            with_values(config, {"data.is_first_release": True})
            if self.is_first_release
            else config
        )

    def _architecture(self, asked: str | None, default: str, init: str | None) -> Architecture:
        # In a sweep from before there were defaults for pretrained weights, nothing follows those.
        choice = asked, default, init if self.defaults.pretrained else None
        if choice not in self.architectures:
            self.architectures[choice] = Architecture.chosen(*choice)
        return self.architectures[choice]

    @property
    def asked_crop_size(self) -> int:
        """The side before it is rounded to suit each trial's backbone, unless it is swept."""
        name, defaults = "data.crop_size", self.defaults
        return (defaults.declared | defaults.recipe | self.fixed)[name]

    def rounded_crop_sizes(self) -> Iterator[tuple[int, Config]]:
        """Each side that is asked for at a corner whose backbone does not take it."""
        for params, config in zip(self._corners(), self.corner_configs, strict=True):
            if (
                asked := params.get("data.crop_size", self.asked_crop_size)
            ) != config.data.crop_size:
                yield asked, config

    @cached_property
    def keys(self) -> dict[str, Key]:
        return keys_of_all(self.methods.values())

    @cached_property
    def compared(self) -> list[str]:
        """The swept keys whose values are compared rather than optimised."""
        asked = self.corner_configs[0].eval.compare_by
        return [name for name in self.parameters if name in (COMPARED if asked is None else asked)]

    @property
    def groups(self) -> list[Params]:
        """Each combination of the compared keys' values. With none, it is one group of all."""
        axes = [self.parameters[name].values or () for name in self.compared]
        return [dict(zip(self.compared, values, strict=True)) for values in product(*axes)]

    def within(self, group: Params) -> "Space":
        others = {name: each for name, each in self.parameters.items() if name not in group}
        return replace(self, fixed=self.fixed | group, parameters=others) if group else self

    @property
    def finalists(self) -> float:
        """How many trials of each compared group get the final evaluation."""
        asked = self.corner_configs[0].eval.finalists
        return math.inf if asked == "all" else 1 if asked is None else asked

    @property
    def fresh_seeds(self) -> list[int]:
        """The seeds for training the finalists again. They follow the search's own."""
        last = max(config.train.seed for config in self.corner_configs)
        return [(last + n + 1) % 2**32 for n in range(self.corner_configs[0].eval.seeds)]

    def baseline_for(self, params: Params) -> Params:
        """That of a trial's compared group and method. The other swept keys take their defaults."""
        group = {name: params[name] for name in self._baseline_keys}
        return group | self.baseline if self.baseline else {}

    @cached_property
    def _baseline_keys(self) -> list[str]:
        follows_method = METHOD.name in self.parameters and not self.is_first_release
        return list(dict.fromkeys([*self.compared, *[METHOD.name] * follows_method]))

    @cached_property
    def baselines(self) -> list[Params]:
        axes = [self.parameters[name].values or () for name in self._baseline_keys]
        groups = (dict(zip(self._baseline_keys, x, strict=True)) for x in product(*axes))
        each = filter(None, map(self.baseline_for, groups))
        return list({identity(self.config(params)): params for params in each}.values())

    def is_searched(self, baseline: Params) -> bool:
        """Whether a baseline is one of the compared groups, and so is tuned as they are."""
        return not self.is_first_release and all(
            name in self._baseline_keys and value in (self.parameters[name].values or ())
            for name, value in baseline.items()
        )

    def is_a_finalist(self, baseline: Params) -> bool:
        """Whether a baseline is sure to be among the tested trials, and so costs no more."""
        is_whole = self.strategy.method == "grid" and self.run_cap == len(self.grid or ())
        is_tested = is_whole and self.finalists == math.inf
        return is_tested and identity(self.config(baseline)) in (self.grid or ())

    @property
    def untuned_in_baseline(self) -> list[str]:
        """The swept keys that have an effect on a baseline, and stay at their defaults in it."""
        fixed = [params for params in self.baselines if not self.is_searched(params)]
        return [
            name
            for name in self.parameters
            if any(name not in x and name in effective_settings(self.config(x)) for x in fixed)
        ]

    @property
    def all_configs(self) -> list[Config]:
        """The corners and the baselines, which are what has to be checked."""
        return [*self.corner_configs, *map(self.config, self.baselines)]

    @property
    def other_metrics(self) -> list[Metric]:
        return [objective.metric() for objective in self.other_objectives]

    @property
    def metric_names(self) -> tuple[str, ...]:
        return tuple(str(x.name) for x in (self.strategy.metric, *self.other_objectives) if x.name)

    @property
    def tunes_robustness(self) -> bool:
        objectives = self.strategy.metric, *self.other_objectives
        return any(each.metric().needs_corruptions for each in objectives)

    def draw(self, rng: np.random.Generator) -> Params:
        return {name: parameter.draw(rng) for name, parameter in self.parameters.items()}

    def nearest(self, settings: Mapping[str, Any]) -> Params:
        """The trial that is most like those settings. One that is out of range takes the middle."""
        return {
            name: each.nearest(settings[name])
            if name in settings and each.spans(settings[name])
            else each.middle
            for name, each in self.parameters.items()
        }

    def single_trial(self) -> "Space":
        """This space with nothing swept and nothing pruned."""
        of_search = {"early_terminate", "max_hours", "budget", "prior_runs"}
        strategy = Strategy(**self.strategy.model_dump(exclude=of_search))
        return replace(self, strategy=strategy, parameters={})

    @cached_property
    def grid(self) -> dict[str, Params] | None:
        """Every distinct trial by its identity, or None if there are too many to list."""
        axes = {name: parameter.values or () for name, parameter in self.parameters.items()}
        if not 0 < math.prod(map(len, axes.values())) <= MAX_LISTED:
            return None
        return list_grid(axes, self.config, identifying_settings)

    @property
    def device_hours(self) -> float | None:
        return self.strategy.budget.device_hours

    @property
    def run_cap(self) -> int | None:
        """The most trials that can run, or None if only time ends the search."""
        cap, is_timed = self.strategy.run_cap, self.strategy.max_hours or self.device_hours
        if cap is None and self.strategy.method != "grid" and not is_timed:
            cap = DEFAULT_RUN_CAP
        return cap if self.grid is None else min(cap or len(self.grid), len(self.grid))

    @cached_property
    def corner_configs(self) -> list[Config]:
        """The configs at the space's corners, where a clash between settings would show."""
        return [self.config(params) for params in self._corners()]

    def _corners(self) -> Iterator[Params]:
        marks = {name: parameter.corner_values for name, parameter in self.parameters.items()}
        if math.prod(map(len, marks.values())) <= MAX_CORNERS:
            yield from (dict(zip(marks, each, strict=True)) for each in product(*marks.values()))
            return
        rng = np.random.default_rng(0)
        for _ in range(MAX_CORNERS):
            yield {name: values[rng.choice(len(values))] for name, values in marks.items()}

    @cached_property
    def data_variants(self) -> dict[str, Config]:
        """A config for each different set of data that the trials need, by its identity."""
        return {name: self.config(params) for name, params in self._data_params.items()}

    @cached_property
    def _data_params(self) -> dict[str, Params]:
        # A method's own stages depend on the method, and on the settings that they name.
        stages = [stage for config in self.corner_configs for stage in method_stages(config)]
        of_stages = {key for stage in stages for key in (METHOD.name, *stage.depends_on)}
        axes = {
            name: parameter.values or ()
            for name, parameter in self.parameters.items()
            if affects_data(name) or name in of_stages
        }
        if not 0 < math.prod(map(len, axes.values())) <= MAX_DATA_VARIANTS:
            raise InputError(
                f"Each value of {' and '.join(axes)} needs data prepared for it. "
                f"List the values, with at most {MAX_DATA_VARIANTS} combinations."
            )
        corner = next(self._corners())
        choices = (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))
        return {data_identity(self.config(corner | each)): corner | each for each in choices}

    @property
    def has_views(self) -> bool:
        return any(config.views.mode != "none" for config in self.data_variants.values())

    @property
    def is_progressive(self) -> bool:
        return any(config.train.start_size < 1 for config in self.corner_configs)

    @cached_property
    def view_counts(self) -> dict[str, ViewCounts]:
        """For each data variant, every range of cached views, with the largest count."""
        return {name: self._view_counts(params) for name, params in self._data_params.items()}

    def _view_counts(self, params: Params) -> ViewCounts:
        views = self.config(params).views
        if views.mode != "cached":
            return {}
        counts = self.parameters.get("views.count")
        count = max(counts.corner_values) if counts else views.count
        swept = [name for name in RANGE_KEYS if name in self.parameters and views.are_rendered]
        axes = [self.parameters[name].values or () for name in swept]
        if not 0 < math.prod(map(len, axes)) <= MAX_RANGES:
            raise InputError(
                f"views.mode: cached renders views for each value of {' and '.join(swept)}, so it "
                f"needs them listed, with at most {MAX_RANGES} combinations. To search a "
                "continuous range, use views.mode: online."
            )
        choices = (dict(zip(swept, values, strict=True)) for values in product(*axes))
        return {self.config(params | choice).views.camera_range: count for choice in choices}

    def check_searchable(self) -> None:
        _ = self.view_counts  # first, as its advice on a continuous range is the better
        for name, parameter in self.parameters.items():
            if self.strategy.method == "grid" and parameter.values is None:
                raise InputError(
                    f"{name}: a grid cannot cover a continuous range. List its values, "
                    "step it with q_uniform, or use method: bayes or random."
                )
            if why := self.why_no_effect(name):
                raise InputError(f"{name} is swept, but {why}.")
        if (
            not 0
            < math.prod(len(self.parameters[k].values or ()) for k in self.compared)
            <= MAX_GROUPS
        ):
            raise InputError(
                f"Trials are compared by {' and '.join(self.compared)}. List the values, with at "
                f"most {MAX_GROUPS:,} combinations, or name other keys, or [], in eval.compare_by."
            )
        if self.strategy.prior_runs and (self.strategy.method != "bayes" or self.is_first_release):
            raise InputError("prior_runs needs method: bayes, in a sweep newer than version 0.1.0.")
        if self.strategy.method == "grid" and self.grid is None:
            raise InputError(f"The grid has more than the limit of {MAX_LISTED:,} combinations.")

    def why_no_effect(self, name: str) -> str | None:
        """Why a setting changes none of the trials, if that is so."""
        key = self.keys[name]
        if not key.affects_trials:
            return "has no effect on a trial"
        if not any(name in keys_for(config.ssl.code) for config in self.corner_configs):
            return "is not an option of any trial's ssl.method"
        if not any(key.has_effect_in(config) for config in self.corner_configs):
            return f"has no effect unless {' and '.join(c.condition for c in key.conditions)}"
        if re.fullmatch(ONLY_IN_TRAINING, name) and not any(
            c.train.epochs for c in self.corner_configs
        ):
            return "has no effect unless train.epochs is above 0"
        return None

    def as_yaml(self) -> dict[str, Any]:
        """A document that gives the same search, whatever becomes of the defaults.

        It leaves out only the defaults that differ from one of its methods to another.
        """
        of_corners = [all_settings(config) for config in self.corner_configs]
        settings = {
            name: value
            for name, value in ChainMap(*of_corners).items()
            if all(other.get(name, value) == value for other in of_corners)
        }
        settings["data.crop_size"] = self.asked_crop_size
        top = self.strategy.model_dump()
        if self.other_objectives:
            top["metric"] = [
                top["metric"],
                *(objective.model_dump() for objective in self.other_objectives),
            ]
        if not self.strategy.early_terminate.model_fields_set:
            top["early_terminate"] = None
        return top | {
            "parameters": {name: each.as_yaml() for name, each in self.parameters.items()},
            "config": nest({k: v for k, v in settings.items() if k not in self.parameters}),
            "baseline": self.baseline,
            **({"published": self.published.model_dump(mode="json")} if self.published else {}),
        }
