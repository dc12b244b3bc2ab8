"""The orchestration of ssl-sweep. Only the names in `__all__` are public."""

import os
from collections.abc import Mapping
from typing import Any

__all__ = ["run_sweep"]


def run_sweep(
    space: str | os.PathLike[str] | Mapping[str, Any],
    *,
    data: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    cache: str | os.PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    demo: bool = False,
    address: str | None = None,
) -> dict[str, Any]:
    """Does what `ssl-sweep run` does, and returns the contents of `summary.json`.

    `space` is a file, a shipped space's name, or a dict of what such a file holds. `settings` takes
    what `--set` does. Call it from the main thread. Bad input raises `ssl_lib.InputError`.
    """
    # Imported here, because each of Ray's workers imports this package, and needs none of that.
    from sweep.pipeline.execute import execute_sweep
    from sweep.planning.request import Request

    return execute_sweep(Request(space, data, out, cache, settings or {}, demo, address))
