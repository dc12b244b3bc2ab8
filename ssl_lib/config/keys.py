"""Declared settings seen by their dotted names, with messages that say what is allowed."""

import os
import reprlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from ssl_lib.config.declare import (
    ADDED_LATER,
    NO_EFFECT_ON_TRIALS,
    Allowed,
    ExtensibleSection,
    OnlyWhen,
    Section,
    match_choice,
)
from ssl_lib.config.method_code import MethodCode
from ssl_lib.config.settings import Config
from ssl_lib.errors import InputError, did_you_mean

OPTIONS = "ssl.options."
BOUNDS = {
    "ge": "at least",
    "gt": "above",
    "le": "at most",
    "lt": "below",
    "multiple_of": "a multiple of",
}
KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


@dataclass(frozen=True)
class Key:
    name: str
    field: FieldInfo

    @cached_property
    def _types(self) -> tuple[Any, ...]:
        annotation = self.field.annotation
        return (
            get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
        )

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        annotation: Any = Annotated[self.field.annotation, self.field]
        lenient = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)
        return TypeAdapter(annotation, config=lenient)

    @property
    def choices(self) -> tuple[Any, ...]:
        return get_args(self._types[0]) if get_origin(self._types[0]) is Literal else ()

    @property
    def kind(self) -> type:
        """bool, int, float, str or, for a list, tuple."""
        first = self._types[0]
        first = get_args(first)[0] if get_origin(first) is Annotated else first
        return type(self.choices[0]) if self.choices else get_origin(first) or first

    @property
    def conditions(self) -> list[OnlyWhen]:
        return [each for each in self.field.metadata if isinstance(each, OnlyWhen)]

    @property
    def affects_trials(self) -> bool:
        return NO_EFFECT_ON_TRIALS not in self.field.metadata

    @property
    def allowed(self) -> str:
        bounds = {
            name: getattr(each, name)
            for name in BOUNDS
            for each in self.field.metadata
            if hasattr(each, name)
        }
        if stated := [each.text for each in self.field.metadata if isinstance(each, Allowed)]:
            text = stated[0]
        elif self.choices:
            text = " or ".join(map(str, self.choices))
        elif bounds.keys() == {"ge", "le"}:
            low, high = bounds.values()
            text = f"only {low}" if low == high else f"{KINDS[self.kind]} from {low} to {high}"
        else:
            text = ", ".join([KINDS[self.kind], *(f"{BOUNDS[n]} {b}" for n, b in bounds.items())])
        return f"{text}, or null" if NoneType in self._types else text

    def parse(self, value: Any) -> Any:
        """The value in this key's own type."""
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        elif isinstance(value, list | tuple):
            value = [os.fspath(each) if isinstance(each, os.PathLike) else each for each in value]
        if value != "" and (self.kind is bool or not isinstance(value, bool)):
            with suppress(ValidationError):
                return self._adapter.validate_python(match_choice(value, self.choices) or value)
        shown = "an empty value" if value in (None, "") else reprlib.repr(value)
        meaning = f" ({self.field.description}.)" if self.field.description else ""
        raise InputError(f"{self.name}: {shown} is not allowed. Allowed: {self.allowed}.{meaning}")

    def value_in(self, config: BaseModel) -> Any:
        """This key's value in a config, with a tuple as the list that JSON and YAML would store."""
        value = reduce(getattr, self.name.split("."), config)
        return list(value) if isinstance(value, tuple) else value

    def has_effect_in(self, config: Config) -> bool:
        return self.affects_trials and all(each.holds(config) for each in self.conditions)


def keys_of(model: type[BaseModel], prefix: str = "") -> dict[str, Key]:
    keys: dict[str, Key] = {}
    model = model.complete() if issubclass(model, ExtensibleSection) else model
    for name, field in model.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            keys |= keys_of(field.annotation, f"{prefix}{name}.")
        else:
            keys[prefix + name] = Key(prefix + name, field)
    return keys


@cache
def declared_keys() -> dict[str, Key]:
    """Every key but the methods' options."""
    return {name: key for name, key in keys_of(Config).items() if key.field.description}


def later_defaults(code: MethodCode) -> dict[str, Any]:
    """Of the options that are newer than their method, as a trial from before them had those."""
    keys = keys_for(code).items()
    return {name: key.field.default for name, key in keys if ADDED_LATER in key.field.metadata}


@cache
def keys_for(code: MethodCode) -> dict[str, Key]:
    """Every key that a trial of this method has."""
    declared = code.load().Options
    if not issubclass(declared, Section):
        raise InputError(f"ssl.method: the Options of {code.name} must subclass Method.Options.")
    options = keys_of(declared, OPTIONS)
    for name, key in options.items():
        if key.field.is_required() or key.kind not in KINDS or len({*key._types} - {NoneType}) > 1:
            raise InputError(
                f"ssl.method: {name} of {code.name} needs a default, and one of the types bool, "
                "int, float, str or Literal."
            )
    return declared_keys() | options


def find_key(name: str, keys: Mapping[str, Key]) -> Key:
    if name in keys:
        return keys[name]
    if inside := [each for each in keys if each.startswith(f"{name}.")]:
        raise InputError(f"{name} is a section, not a setting. It holds {', '.join(inside)}.")
    if name.startswith(OPTIONS):
        options = [each.removeprefix(OPTIONS) for each in keys if each.startswith(OPTIONS)]
        raise InputError(
            f"{name} is not an option of this ssl.method, which has {', '.join(options) or 'none'}."
            f"{did_you_mean(name, keys)}"
        )
    raise InputError(f"{name} is not a setting.{did_you_mean(name, keys)}")


def flatten(tree: Mapping[Any, Any]) -> dict[str, Any]:
    """Nested sections as dotted names. The two ways of writing may be mixed."""

    def leaves(branch: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for name, value in branch.items():
            if isinstance(value, Mapping):
                yield from leaves(value, f"{prefix}{name}.")
            else:
                yield f"{prefix}{name}", value

    flat: dict[str, Any] = {}
    for name, value in leaves(tree, ""):
        if name in flat:
            raise InputError(f"{name} is given twice.")
        flat[name] = value
    return flat


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for name, value in flat.items():
        *sections, leaf = name.split(".")
        reduce(lambda branch, section: branch.setdefault(section, {}), sections, tree)[leaf] = value
    return tree


def parse_all(settings: Mapping[str, Any], keys: Mapping[str, Key]) -> dict[str, Any]:
    return {name: find_key(name, keys).parse(value) for name, value in flatten(settings).items()}
