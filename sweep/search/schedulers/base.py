"""What a scheduler is: a pure function of the records that says whether to prune a trial.

Whenever a worker is free, it is asked about the best trial that is paused at each rung, so a trial
goes on if it changes its mind. It is given that trial's record, the records of its compared group
with its own among them, the metric, and `early_terminate` itself.
"""

from collections.abc import Callable

from ssl_lib.evaluate.metrics.base import Metric
from sweep.records.trials import Record
from sweep.space.strategy import EarlyTerminate

Scheduler = Callable[[Record, list[Record], Metric, EarlyTerminate], bool]
