"""`ssl-sweep run`."""

from typing import Any

from sweep.cli.options import space_command
from sweep.planning.request import Request


@space_command
def run(request: Request) -> dict[str, Any]:
    """Cache, search, evaluate and report. With the same --out, it resumes."""
    from sweep.pipeline.execute import execute_sweep

    return execute_sweep(request)
