"""The driver's watch over its work on Ray.

A thread ends the processes that have stopped making progress, says why work is waiting for a node,
and passes on a warning of preemption. It is outside the workers, so it does not matter how one has
hung: in Python, in a library that holds the GIL, in a collective or on a dead mount.
"""

import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ssl_lib.io import preemption
from sweep.cluster import heartbeats
from sweep.cluster.heartbeats import Heartbeat
from sweep.cluster.waiting import NodeWait
from sweep.records.progress import progress
from sweep.terminal import say

SAVING_SECONDS = 180  # that trials have to save in, after a warning of preemption
SILENCE, LONGEST_LOOK = 20, 10  # seconds
log = logging.getLogger(__name__)


@dataclass
class Watched:
    """One process's last heartbeat, and for how many seconds it has been as it is."""

    heartbeat: Heartbeat
    idle: float = 0  # without progress
    silent: float = 0  # without a word

    def update(self, heartbeat: Heartbeat, seconds: float) -> "Watched":
        idle = (self.idle + seconds) * (heartbeat.beats == self.heartbeat.beats)
        return Watched(heartbeat, idle, (self.silent + seconds) * (heartbeat == self.heartbeat))


class Watchdog:
    def __init__(self, wait_minutes: float) -> None:
        self.fault: Exception | None = None  # why it has interrupted the main thread
        self._wait = NodeWait(wait_minutes)
        self._watched: dict[str, Watched] = {}
        self._ended: set[str] = set()
        self._looked = time.monotonic()
        self._warned_at: float | None = None

    def look(self) -> bool:
        """Returns whether the sweep may go on."""
        before, self._looked = self._looked, time.monotonic()
        # If the driver itself was held up, as by Ctrl-Z, the trials were waiting for it.
        seconds = min(self._looked - before, LONGEST_LOOK)
        self._watched = {
            key: self._watched[key].update(each, seconds) if key in self._watched else Watched(each)
            for key, each in heartbeats.read_all().items()
        }
        alive = [each.heartbeat for each in self._watched.values() if each.silent < SILENCE]
        progress["working"] = sorted({each.work for each in alive})
        if preemption.warned.is_set():
            return self._is_saving(alive)
        for key, each in self._watched.items():
            if each.idle > 60 * each.heartbeat.allowed_minutes and key not in self._ended:
                self._ended.add(key)
                threading.Thread(target=self._end, args=(key, each.heartbeat), daemon=True).start()
        if error := self._wait.look(is_working=bool(alive)):
            self.fault = error
        return not self.fault

    def _end(self, key: str, hung: Heartbeat) -> None:
        """In a thread of its own, as a node with a dead mount may not answer."""
        try:
            heartbeats.time_out(key, hung)
        except Exception as error:
            self.fault = ChildProcessError(
                f"{hung.work} has made no progress for {hung.allowed_minutes:g} min, and its "
                f"process {hung.pid} on {hung.address} could not be ended "
                f"({type(error).__name__}). Restart or remove that node, and run the command again."
            )

    def _is_saving(self, alive: list[Heartbeat]) -> bool:
        if self._warned_at is None:
            self._warned_at = self._looked
            heartbeats.warn_workers()
            say("Preempted", "the running trials are saving")
        is_training = any(each.is_training for each in alive)
        return is_training and self._looked - self._warned_at < SAVING_SECONDS


@contextmanager
def watching(wait_minutes: float) -> Iterator[None]:
    """Within a connection to Ray, on the main thread."""
    watchdog, ended = Watchdog(wait_minutes), threading.Event()
    on_alarm = signal.signal(signal.SIGALRM, signal.default_int_handler)  # a job may block SIGTERM

    def watch() -> None:
        while not ended.wait(heartbeats.PERIOD):
            try:
                if not watchdog.look() and not ended.is_set():
                    # Ray's blocking calls give way to an interruption, and to no other error.
                    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGALRM)
                    return
            except Exception as error:  # the main thread reports a cluster that is gone
                log.warning("The watchdog could not reach Ray: %s", error)
                ended.wait(60)

    (thread := threading.Thread(target=watch, name="watchdog", daemon=True)).start()
    try:
        with preemption.deferring():
            yield
    except KeyboardInterrupt:
        if watchdog.fault:
            raise watchdog.fault from None
        raise
    finally:
        ended.set()
        thread.join(2 * heartbeats.PERIOD)
        signal.signal(signal.SIGALRM, on_alarm)
