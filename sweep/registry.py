"""The tables of samplers and schedulers. docs/extending.md shows how to add to them."""

from typing import TYPE_CHECKING

from ssl_lib.registry import Registry

if TYPE_CHECKING:
    from sweep.search.samplers.base import Sampler
    from sweep.search.schedulers.base import Scheduler

# By a space's `method`.
SAMPLERS: "Registry[Sampler]" = Registry(
    "sweep.search.samplers",
    bayes="bayes:sample_bayes",
    random="random:sample_random",
    grid="grid:sample_grid",
)

# By a space's `early_terminate.type`.
SCHEDULERS: "Registry[Scheduler]" = Registry(
    "sweep.search.schedulers",
    hyperband="asha:should_prune",
)
