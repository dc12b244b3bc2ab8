"""The science of ssl-sweep. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ssl_lib.config.resolve import make_config
from ssl_lib.config.settings import Config
from ssl_lib.errors import Diverged, InputError

if TYPE_CHECKING:
    from ssl_lib.augment.batch import Batch
    from ssl_lib.methods.base import Method
    from ssl_lib.pretrained.encoder import load_encoder
    from ssl_lib.train.standalone import train_trial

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
    """Imports on first use the names that are slow to load, as torch is."""
    homes = {
        "Batch": "augment.batch",
        "Method": "methods.base",
        "load_encoder": "pretrained.encoder",
        "train_trial": "train.standalone",
    }
    if name in homes:
        return getattr(import_module(f"ssl_lib.{homes[name]}"), name)
    raise AttributeError(f"module 'ssl_lib' has no attribute {name!r}")
