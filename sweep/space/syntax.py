"""W&B's ways of writing a `parameters` section."""

import math
import reprlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from ssl_lib.config.declare import match_choice
from ssl_lib.config.keys import Key, find_key
from ssl_lib.errors import InputError, did_you_mean
from sweep.space.parameters import Choice, Parameter, Range

FIELDS = {  # of each distribution: those required, and those allowed besides
    "constant": ({"value"}, set()),
    "categorical": ({"values"}, {"probabilities"}),
    "categorical_w_probabilities": ({"values", "probabilities"}, set()),
    "int_uniform": ({"min", "max"}, set()),
    **{
        prefix + name: ({"min", "max"}, extra)
        for name in ("uniform", "log_uniform", "log_uniform_values")
        for prefix, extra in (("", set()), ("q_", {"q"}))
    },
}


def parse_parameters(section: Any, keys: Mapping[str, Key]) -> dict[str, Parameter]:
    parameters: dict[str, Parameter] = {}
    for name, spec in named_specs(section, ""):
        if name in parameters:
            raise InputError(f"{name} is given twice in parameters.")
        parameters[name] = parse_parameter(find_key(name, keys), spec)
    return parameters


def syntax_notes(section: Any, keys: Mapping[str, Key]) -> list[str]:
    """Notes on anything valid in the section that its author may not have meant."""
    return [
        f"{name} will be from {math.exp(float(spec['min'])):.4g} to "
        f"{math.exp(float(spec['max'])):.4g}, as the bounds of log_uniform are natural logs. "
        "To give values, use log_uniform_values."
        for name, spec in named_specs(section, "")
        if distribution_of(find_key(name, keys), spec) == "log_uniform"
        and 0 < float(spec["min"]) < 1
    ]


def named_specs(section: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    if not isinstance(section, dict):
        raise InputError(f"{prefix}parameters must map keys to their values or ranges.")
    for name, spec in section.items():
        if isinstance(spec, dict) and spec.keys() == {"parameters"}:
            yield from named_specs(spec["parameters"], f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", spec


def parse_parameter(key: Key, spec: Any) -> Parameter:
    if not isinstance(spec, dict):
        raise InputError(
            f"{key.name}: {reprlib.repr(spec)} is not a parameter. "
            "Write {value: X}, {values: [X, Y]} or {min: X, max: Y}."
        )
    distribution = distribution_of(key, spec)
    required, optional = FIELDS[distribution]
    for name in spec.keys() - required - optional - {"distribution"}:
        hint = did_you_mean(str(name), ["distribution", *required, *optional])
        if name == "q" and f"q_{distribution}" in FIELDS:
            hint = f" Add distribution: q_{distribution}."
        raise InputError(f"{key.name}: {name} is not a part of a {distribution} parameter.{hint}")
    if missing := required - spec.keys():
        raise InputError(f"{key.name}: {distribution} needs {' and '.join(sorted(missing))}.")

    if distribution == "constant":
        return Choice([key.parse(spec["value"])])
    if distribution.startswith("categorical"):
        return parse_choice(key, spec["values"], spec.get("probabilities"))
    return parse_range(key, distribution, spec)


def distribution_of(key: Key, spec: dict[str, Any]) -> str:
    if "distribution" in spec:
        if known := match_choice(spec["distribution"], FIELDS):
            return known
        raise InputError(
            f"{key.name}: distribution {reprlib.repr(spec['distribution'])} is not supported. "
            f"Allowed: {', '.join(FIELDS)}."
        )
    if "value" in spec:
        is_several = isinstance(spec["value"], list) and key.kind is not tuple
        return "categorical" if is_several else "constant"
    if "min" in spec or "max" in spec:
        return "int_uniform" if key.kind is int else "uniform"
    return "categorical"


def parse_choice(key: Key, values: Any, probabilities: Any) -> Choice:
    if not isinstance(values, list) or not values:
        raise InputError(f"{key.name}: values must be a list with something in it, as in [X, Y].")
    values = [key.parse(value) for value in values]
    if probabilities is None:
        return Choice(list(dict.fromkeys(values)))
    if not isinstance(probabilities, list) or len(probabilities) != len(values):
        raise InputError(f"{key.name}: probabilities must list one for each of the values.")
    weights = [number(key, "probabilities", each) for each in probabilities]
    if min(weights) < 0 or not math.isclose(sum(weights), 1, abs_tol=1e-3):
        raise InputError(f"{key.name}: probabilities must be at least 0 and add up to 1.")
    shares: dict[Any, float] = {}
    for value, weight in zip(values, weights, strict=True):
        if weight:
            shares[value] = shares.get(value, 0) + weight / math.fsum(weights)
    return Choice(list(shares), list(shares.values()))


def parse_range(key: Key, distribution: str, spec: dict[str, Any]) -> Parameter:
    if key.kind not in (int, float):
        raise InputError(f"{key.name} is not a number, so it needs values. Allowed: {key.allowed}.")
    low, high = number(key, "min", spec["min"]), number(key, "max", spec["max"])
    if low > high:
        raise InputError(f"{key.name}: min ({low:g}) is above max ({high:g}).")
    whole = distribution == "int_uniform"
    if whole and not (low.is_integer() and high.is_integer() and high < 2**62):
        raise InputError(f"{key.name}: min ({low:g}) and max ({high:g}) must be whole numbers.")

    step = 1.0 if whole or key.kind is int else None
    if distribution.startswith("q_"):
        step = number(key, "q", spec.get("q", 1))
        if step < 1e-100 or (key.kind is int and not step.is_integer()):
            raise InputError(f"{key.name}: q is {step:g}; it must be above 0 and suit the key.")

    hint = ""
    if distribution.endswith("log_uniform"):
        hint = f" Its bounds are natural logs; to give values, use {distribution}_values."
        if max(-low, high) > 200:
            raise InputError(f"{key.name}: exp({low:g}) to exp({high:g}) overflows.{hint}")
        low, high = math.exp(low), math.exp(high)
    elif distribution.endswith("_values") and low <= 0:
        raise InputError(
            f"{key.name}: min is {low:g}, but the bounds of {distribution} must be above 0. "
            f"For natural logs, use {distribution.removesuffix('_values')}."
        )

    parsed = Range(low, high, "log" in distribution, step, key.kind, even_ends=whole)
    try:
        for value in parsed.values or parsed.corner_values:
            key.parse(value)
    except InputError as error:
        raise InputError(f"{error} Its range reaches that value.{hint}") from None
    first, last = parsed.corner_values
    return Choice([first]) if first == last else parsed


def number(key: Key, field: str, value: Any) -> float:
    with suppress(TypeError, ValueError):
        if abs(float(value)) < 1e100 and not isinstance(value, bool):
            return float(value)
    raise InputError(f"{key.name}: {field} is {reprlib.repr(value)}, but must be a finite number.")
