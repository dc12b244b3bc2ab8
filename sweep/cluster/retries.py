"""Decides when work whose process has died is retried.

Work is retried unless it has timed out, Ray knows that memory ran out, or it keeps dying without
making progress. When the kernel kills a process for its memory it gives no cause, so that
counts as such a death.
"""

import re
from collections import Counter
from collections.abc import Hashable

from ssl_lib.errors import WorkerLost
from sweep.cluster.heartbeats import timeouts
from sweep.cluster.resources import Slots

# The deaths in a row that are allowed: of a process, and of a whole (spot) node.
ATTEMPTS, NODES = 3, 20
OUT_OF_MEMORY = "Ray ended its process, as its node was running out of memory"
KEEPS_DYING = "its process kept dying without making progress: it crashed, or memory ran out"
SAYS_MEMORY = re.compile("low on memory|OutOfMemoryError")
SAYS_GPU_MEMORY = re.compile(
    "CUDA.* out of memory|CU(BLAS|DNN)_STATUS_.*ALLOC|unable to find an engine"
)
RETRIED_ON_WHOLE_GPU = (
    "it ran out of its share of a GPU's memory, and is tried again with a whole GPU"
)
SAYS_NODE = re.compile("node (has died|was terminated|.* is dead)|NodeDiedError|preempted")


def lost_process_errors() -> tuple[type[Exception], ...]:
    from ray import exceptions as ray

    died = ray.RayActorError, ray.WorkerCrashedError, ray.NodeDiedError
    return (WorkerLost, *died, ray.ObjectLostError, ray.OutOfMemoryError)


def exceeded_gpu_share(slots: Slots, failure: str | None) -> bool:
    """Whether this failure came from a shared GPU's memory, so that a whole GPU might do."""
    return slots.shares_gpu and bool(SAYS_GPU_MEMORY.search(failure or ""))


class RetryPolicy:
    def __init__(self) -> None:
        self._deaths: Counter[Hashable] = Counter()

    def reason_to_give_up(self, work: str, progress: Hashable, error: object) -> str | None:
        """Counts one death. `progress` is anything that changes when the work gets further."""
        if timeout := timeouts.pop(work, None):
            return timeout.reason
        if SAYS_MEMORY.search(str(error)):
            return OUT_OF_MEMORY
        allowed = NODES if SAYS_NODE.search(str(error)) else ATTEMPTS
        self._deaths[work, progress, allowed] += 1
        return KEEPS_DYING if self._deaths[work, progress, allowed] >= allowed else None
