"""The command line, with a file for each command."""

from sweep.cli.application import app

__all__ = ["app"]
