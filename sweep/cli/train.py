"""`ssl-sweep train`."""

from typing import Any

from sweep.cli.options import space_command
from sweep.planning.request import Request


@space_command
def train(request: Request) -> dict[str, Any]:
    """Train one trial in this process, from existing caches."""
    from sweep.pipeline.train import train_one

    return train_one(request)
