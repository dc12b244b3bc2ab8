"""Says why work is waiting for a node, and gives up if none comes."""

import math
import sys
import threading
import time
import traceback

import ray

from sweep.cluster import autoscaler
from sweep.records.progress import progress
from sweep.terminal import note, say

LOOK_SECONDS = 5
QUIET_SECONDS = 30  # a wait that is shorter than this is just a process starting
REMINDER_SECONDS = 600


class NodeWait:
    """The sweep is waiting if work is queued and none of its own is running."""

    def __init__(self, wait_minutes: float) -> None:
        self.limit = 60 * wait_minutes
        self._failed_setup: autoscaler.FailedSetup | None = None
        self._complaints: list[str] = []
        self._looked = self._worked = self._had_nodes = time.monotonic()
        self._queued = -math.inf
        self._said: tuple[str, float] = "", 0

    def look(self, is_working: bool) -> Exception | None:
        """Returns the error with which to give up, once it is time to."""
        now = time.monotonic()
        if is_working:
            self._worked = self._had_nodes = now
            progress["waiting"] = None
        if now - self._looked < LOOK_SECONDS:
            return None
        self._looked = now
        self._pass_on_complaints()  # also while some trials run: the others may be waiting
        # Ray does not say whose demands they are, and Ray Train withdraws its own now and then.
        if is_working or not (demands := is_in_ray() and autoscaler.pending_demands()):
            if now - self._queued > QUIET_SECONDS:
                self._worked = self._had_nodes = now
                progress["waiting"] = None
            return None

        self._queued = now
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if not (unmet := [demand for demand in demands if not demand.fits(nodes)]):
            self._had_nodes = now
            self._say("for room on the cluster, whose nodes are busy with other work", now)
            return None
        what = f"for nodes with {unmet[0]}"
        causes = self._complaints or autoscaler.nodes_starting() or ["No node is being started."]
        if now - self._had_nodes < self.limit:
            limit = f"up to {self.limit / 60:g} min (resources.wait_minutes)"
            self._say(f"{limit} {what}. {' '.join(causes)}", now)
            return None
        return TimeoutError(
            f"The sweep has waited {self.limit / 60:g} min (resources.wait_minutes) {what}. "
            f"{' '.join(causes)} Nothing is lost, and the same command carries on."
        )

    def _pass_on_complaints(self) -> None:
        before, self._complaints = self._complaints, autoscaler.launch_failures()
        if self._failed_setup or autoscaler.nodes_starting():  # reading the logs takes a while
            self._failed_setup = autoscaler.failed_setup()
        self._complaints += [str(self._failed_setup)] if self._failed_setup else []
        for text in self._complaints:
            if text not in before:
                note(text)

    def _say(self, text: str, now: float) -> None:
        if now - self._worked < min(QUIET_SECONDS, self.limit / 2):
            return
        progress["waiting"] = text
        if text != self._said[0] or now - self._said[1] > REMINDER_SECONDS:
            self._said = text, now
            say("Waiting", text, "bold yellow")


def is_in_ray() -> bool:
    """Whether the main thread is in a call to Ray, and not at some long work of its own."""
    frames = traceback.walk_stack(sys._current_frames()[threading.main_thread().ident or 0])
    return any(frame.f_globals.get("__name__", "").startswith("ray.") for frame, _ in frames)
