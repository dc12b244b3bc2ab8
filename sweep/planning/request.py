"""What the user has asked for, before any of it is checked."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from ssl_lib.errors import InputError
from sweep.records.folder import check_not_cut
from sweep.space.loading import load_space, space_of_mapping
from sweep.space.space import Space

PathLike = str | os.PathLike[str]
Scope = Literal["run", "cache", "evaluate", "compare"]  # the command whose work is meant


@dataclass(frozen=True)
class Request:
    """The options that every command shares."""

    space: PathLike | Mapping[str, Any]  # a file, a shipped space's name, or such a file's content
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

    @property
    def origin(self) -> PathLike:
        """What errors call the space."""
        return "space" if isinstance(self.space, Mapping) else self.space

    def load_space(self) -> Space:
        if isinstance(self.space, Mapping):
            return space_of_mapping(self.space, self.overrides, self.demo)
        if not isinstance(self.space, str | os.PathLike):
            raise InputError(
                f"space is a file, a name or a dict, not a {type(self.space).__name__}."
            )
        check_not_cut(os.fspath(self.space))
        return load_space(self.space, self.overrides, self.demo)
