"""The science of ssl-sweep. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ssl_lib.config.resolve import make_config
from ssl_lib.config.settings import Config
from ssl_lib.errors import Diverged, InputError
from ssl_lib.train.standalone import train_trial

if TYPE_CHECKING:
    from ssl_lib.augment.batch import Batch
    from ssl_lib.methods.base import Method
    from ssl_lib.pretrained.encoder import load_encoder

__all__ = [
    "Batch",
    "Config",
    "Diverged",
    "InputError",
    "Method",
    "load_encoder",
    "make_config",
    "train_trial",
]


def __getattr__(name: str) -> Any:
    """Imports the names that need torch on first use, because torch takes seconds to load."""
    homes = {
        "Batch": "augment.batch",
        "Method": "methods.base",
        "load_encoder": "pretrained.encoder",
    }
    if name in homes:
        return getattr(import_module(f"ssl_lib.{homes[name]}"), name)
    raise AttributeError(f"module 'ssl_lib' has no attribute {name!r}")
