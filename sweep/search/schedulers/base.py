"""What a scheduler is: a pure function of the records that says whether to prune a trial.

It is asked whenever a trial has just been evaluated at one of `early_terminate`'s rungs. It is
given that trial's record, the records of its compared group with its own among them, the metric,
and `early_terminate` itself.
"""

from collections.abc import Callable

from ssl_lib.evaluate.metrics.base import Metric
from sweep.records.trials import Record
from sweep.space.strategy import EarlyTerminate

Scheduler = Callable[[Record, list[Record], Metric, EarlyTerminate], bool]
