"""What becomes of work whose process has died.

A lost node and the kernel's killing of a process for its memory can look alike. So work is tried
again, unless Ray knows that memory ran out, or it keeps dying without getting any further.
"""

from collections.abc import Hashable

from ssl_lib.errors import Lost

ATTEMPTS = 3
OUT_OF_MEMORY = "Ray ended its process, as its node was running out of memory"
KEEPS_DYING = (
    f"its process died {ATTEMPTS} times without getting further, "
    "which most often means that memory ran out"
)
RAYS_WORDS = ("low on memory", "OutOfMemoryError")


def lost_process_errors() -> tuple[type[Exception], ...]:
    from ray import exceptions as ray

    died = ray.RayActorError, ray.WorkerCrashedError, ray.NodeDiedError
    return (Lost, *died, ray.ObjectLostError, ray.OutOfMemoryError)


class Losses:
    def __init__(self) -> None:
        self._in_a_row: dict[Hashable, tuple[object, int]] = {}

    def reason_to_give_up(self, work: Hashable, progress: object, error: object) -> str | None:
        """Counts one loss. `progress` is anything that changes when the work gets further."""
        if any(words in str(error) for words in RAYS_WORDS):
            return OUT_OF_MEMORY
        before, times = self._in_a_row.get(work, (progress, 0))
        times = times + 1 if progress == before else 1
        self._in_a_row[work] = progress, times
        return KEEPS_DYING if times >= ATTEMPTS else None
