"""The science of ssl-sweep. Only the names in `__all__` are public."""

from ssl_lib.config.resolve import make_config
from ssl_lib.config.settings import Config
from ssl_lib.errors import Diverged, InputError
from ssl_lib.train.standalone import train_trial

__all__ = ["Config", "Diverged", "InputError", "make_config", "train_trial"]
