"""What the user has asked for, before any of it is checked."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from sweep.space.loading import load_space
from sweep.space.space import Space

PathLike = str | os.PathLike[str]
Scope = Literal["run", "cache", "evaluate", "compare"]  # the command whose work is meant


@dataclass(frozen=True)
class Request:
    """The options that every command shares."""

    space: PathLike
    data: PathLike | None = None
    out: PathLike | None = None
    cache: PathLike | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    demo: bool = False
    address: str | None = None
    dry_run: bool = False

    @property
    def overrides(self) -> dict[str, Any]:
        return {**self.settings} | ({} if self.data is None else {"data.source": self.data})

    def load_space(self) -> Space:
        return load_space(self.space, self.overrides, self.demo)
