"""The building blocks with which settings are declared."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, ClassVar, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    create_model,
)
from pydantic_core import core_schema


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class ExtensibleSection(Section):
    """A section to which each part in a registry adds the fields of its own `Settings` class.

    Calling the class gives an instance of the complete section. That is put together on first use,
    because importing the parts loads torch.
    """

    parts: ClassVar[Mapping[str, Any]]

    def __new__(cls, **values: Any) -> Self:
        return super().__new__(cls.complete())

    def __reduce__(self) -> tuple[Any, ...]:
        declared = type(self).__bases__[-1]  # pickle cannot find the complete class by its name
        return partial(declared, **self.model_dump()), ()

    @classmethod
    @cache
    def complete(cls) -> type[Self]:
        if ExtensibleSection not in cls.__bases__:
            return cls
        added = dict.fromkeys(x.Settings for x in cls.parts.values() if x.Settings.model_fields)
        return create_model(cls.__name__, __base__=(*reversed(added), cls))

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> Any:
        """As a field of another model, it is validated by calling the class."""
        if not cls.__pydantic_complete__:
            return handler(source)
        return core_schema.no_info_plain_validator_function(
            lambda value: value if isinstance(value, cls) else cls(**value)
        )

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: GetJsonSchemaHandler) -> Any:
        return handler(
            schema if schema["type"] == "model" else cls.complete().__pydantic_core_schema__
        )


def setting(default: object, help: str, **bounds: Any) -> Any:
    return Field(default=default, description=help, **bounds)


def probability(default: float | None, help: str) -> Any:
    return setting(default, help, ge=0, le=1)


def fraction(default: float, help: str) -> Any:
    return setting(default, help, gt=0, le=1)


@dataclass(frozen=True)
class OnlyWhen:
    """Marks a setting that has no effect unless a condition holds."""

    condition: str
    holds: Callable[[Any], bool]


@dataclass(frozen=True)
class Allowed:
    """Says what a setting takes, where its type and bounds do not."""

    text: str


# Marks a setting that changes no trial, so that a resumed sweep may change it.
NO_EFFECT_ON_TRIALS = object()
# Marks a method's option that is newer than the method. Stored trials count as having had its
# default, and at that value it is left out of the names of folders.
ADDED_LATER = object()
ONE_OR_MORE = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])


def match_choice(value: object, choices: Iterable[Any]) -> Any:
    """The choice that matches a value, ignoring letter case, hyphens, underscores and spaces."""

    def letters(text: object) -> object:
        return re.sub(r"[-_ ]", "", text.casefold()) if isinstance(text, str) else text

    return next((choice for choice in choices if letters(choice) == letters(value)), None)
