"""The vocabulary in which settings are declared, here and in each method's options."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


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


NO_EFFECT_ON_TRIALS = (
    object()
)  # marks a setting that changes no trial, so a resumed sweep may change it
ONE_OR_MORE = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])


def match_choice(value: object, choices: Iterable[Any]) -> Any:
    """The choice that a value spells, whatever its letter case and punctuation."""

    def letters(text: object) -> object:
        return re.sub(r"[-_ ]", "", text.casefold()) if isinstance(text, str) else text

    return next((choice for choice in choices if letters(choice) == letters(value)), None)
