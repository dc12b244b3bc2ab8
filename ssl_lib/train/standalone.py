"""The public way to train one trial from Python."""

import os
from typing import Any

from ssl_lib.caches.catalog import Catalog
from ssl_lib.caches.shards import open_cache
from ssl_lib.config.architecture import Architecture
from ssl_lib.config.keys import declared_keys
from ssl_lib.config.recipes import PRETRAINED
from ssl_lib.config.resolve import with_values
from ssl_lib.config.settings import Config
from ssl_lib.evaluate.metrics.base import default_metric
from ssl_lib.io.storage import Folder


def train_trial(
    config: Config, out: str | os.PathLike[str], *, cache: str | os.PathLike[str] | None = None
) -> list[dict[str, Any]]:
    """Trains from existing caches in this process, and returns a row for each evaluation.

    Checkpoints go into `out`; called again, it continues from them. Raises `InputError` if the
    caches are incomplete, and `Diverged` if the loss is not finite or the embeddings collapse.
    """
    from ssl_lib.device.precision import default_device
    from ssl_lib.io.checkpoint import read_metadata
    from ssl_lib.train.history import LAST
    from ssl_lib.train.trial import Trial

    folder = Folder.for_writing(out, "out")
    if config.model.init and folder.has(LAST):
        config = as_begun(config, read_metadata(folder.path_of(LAST)) or {})
    dataset = Catalog(config, open_cache(cache)).cached_dataset()
    trial = Trial(config, dataset, folder, default_metric(dataset.has_labels), default_device())
    for _ in trial.run():
        pass
    return trial.history


def as_begun(config: Config, stored: dict[str, Any]) -> Config:
    """A trial from before pretrained weights had defaults of their own goes on without those."""
    if "model.freeze_bn" in (settings := stored.get("settings", {"model.freeze_bn": None})):
        return config
    keys = declared_keys()
    defaulted = [name for name, value in PRETRAINED.items() if keys[name].value_in(config) == value]
    before = {name: settings.get(name, keys[name].field.default) for name in defaulted}
    return with_values(config, before | {"model.resolved": Architecture(config.model.backbone)})
