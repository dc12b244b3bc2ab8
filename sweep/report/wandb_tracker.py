"""Mirrors the trial records to W&B, from a thread of the driver, so no trial ever waits for it.

A run is derived from a record. So whatever the service has not taken is written again, offline.
"""

import copy
import logging
import os
import queue
import shlex
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from ssl_lib.evaluate.metrics.base import Metric
from ssl_lib.io.storage import Folder
from sweep.planning.checks import wandb_mode
from sweep.records.trials import Record
from sweep.report.wandb_runs import Outage, RunDeleted, WandbRuns
from sweep.space.strategy import Strategy
from sweep.terminal import say

if TYPE_CHECKING:
    from sweep.report.page import Report

# Seconds into `close`, at which it says that it waits, turns offline, and gives up.
QUIET_SECONDS, ONLINE_SECONDS, CLOSE_SECONDS = 5, 30, 120
MOST_DELETIONS = 5  # of one run, after which the service is taken to refuse it
log = logging.getLogger(__name__)


@dataclass
class Mirror:
    run: Any
    record: Record  # the latest
    logged: int = 0  # rows of its curve


class WandbTracker:
    def __init__(self, strategy: Strategy, metric: Metric, out: Folder, sweep_id: str) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        os.environ.setdefault("WANDB_SILENT", "true")
        self.metric, self.out, self._runs = metric, out, WandbRuns(strategy, out, sweep_id)
        self.mode, self._why = choose_mode()
        self._was_online, self._is_late = self.mode == "online", False
        self._open: dict[str, Mirror] = {}
        self._begun: set[str] = set()  # the open runs, and one that is being written again
        self._pending = queue.SimpleQueue[tuple[str, Callable[[], None]] | None]()
        self._thread = threading.Thread(target=self._work, name="wandb", daemon=True)
        self._thread.start()

    def __str__(self) -> str:
        if self.mode == "online":
            return f"online: project {self._runs.strategy.project}, group {self._runs.group}"
        return f"{self.mode} ({self._why})"

    def __call__(self, record: Record) -> None:
        if self.mode != "disabled":
            self._pending.put(
                (f"trial {record.trial}", partial(self._mirror, copy.deepcopy(record)))
            )

    def publish(self, report: "Report") -> None:
        """The final figures, tables, charts and pictures go into a run of their own."""
        if self.mode != "disabled":
            self._pending.put(("the report", partial(self._publish, report)))

    def close(self) -> None:
        self._pending.put(None)
        self._thread.join(QUIET_SECONDS)
        if self._thread.is_alive():
            say("W&B", f"waiting up to {CLOSE_SECONDS} s for its last runs")
            self._thread.join(ONLINE_SECONDS - QUIET_SECONDS)
            self._is_late = True
            self._thread.join(CLOSE_SECONDS - ONLINE_SECONDS)
        if self._thread.is_alive():
            log.warning("W&B's last runs were not written. The sweep's own files are complete.")
        self._runs.close()
        if self._was_online and self.mode == "offline":
            say("W&B", f"some runs are offline. To upload them: {sync_command(self.out)}", "yellow")

    def _work(self) -> None:
        while pending := self._pending.get():
            self._deliver(*pending)

    def _deliver(self, subject: str, send: Callable[[], None]) -> None:
        try:
            if self.mode == "online":
                try:
                    return self._send_online(subject, send)
                except Outage as outage:
                    self._go_offline(str(outage))
            send()
        except Exception as error:  # nothing that W&B does may end a sweep
            log.warning("W&B did not take %s: %s", subject, error)

    def _send_online(self, subject: str, send: Callable[[], None]) -> None:
        for _ in range(MOST_DELETIONS):
            if self._is_late:
                raise Outage("it has not caught up with the sweep")
            try:
                return send()
            except RunDeleted:
                log.warning("The W&B run of %s has been deleted, so it gets a new one.", subject)
        raise Outage("it refuses every id")

    def _go_offline(self, why: str) -> None:
        """The open runs start again too, since any of them may have lost points."""
        log.warning(
            "W&B is offline from here on (%s). No run is lost: afterwards, run %s",
            *(why, sync_command(self.out)),
        )
        self.mode, self._why = "offline", "it could not be reached"
        mirrors, self._open = [*self._open.values()], {}

        def abandon(mirror: Mirror) -> None:
            with suppress(Outage, RunDeleted, OSError):
                self._runs.finish(mirror.record.trial, mirror.run)

        with ThreadPoolExecutor(len(mirrors) or 1) as pool:  # so that they time out together
            list(pool.map(abandon, mirrors))
        for record in (mirror.record for mirror in mirrors):
            self._deliver(f"trial {record.trial}", partial(self._mirror, record))

    def _publish(self, report: "Report") -> None:
        from sweep.report.wandb_media import figures, log_media

        run = self._runs.open("report", {}, self.mode)
        try:
            log_media(run, report)
            run.summary.update(figures(report))
        finally:
            self._runs.finish("report", run)

    def _mirror(self, record: Record) -> None:
        name = record.trial
        if name not in self._open:
            if record.status == "interrupted" and name not in self._begun:
                return  # it never started again
            self._begun.add(name)
            self._open[name] = Mirror(self._runs.open(name, record.settings, self.mode), record)
        mirror, run = self._open[name], self._open[name].run
        for row in record.curve[mirror.logged :]:
            run.log({k: v for k, v in row.items() if v is not None}, step=row["epoch"], commit=True)
        mirror.record, mirror.logged = record, len(record.curve)
        if record.status != "running":
            best = {f"best_{self.metric.name}": record.value(self.metric)}
            run.summary.update({"status": record.status, **best, **record.ran_on})
            del self._open[name]
            self._runs.finish(name, run, exit_code=int(record.status == "failed"))
            self._begun.remove(name)


def sync_command(out: Folder) -> str:
    folder = shlex.quote(out.path_of("wandb"))
    return (
        f"aws s3 sync {folder} wandb && wandb sync wandb"
        if out.is_remote
        else f"wandb sync {folder}"
    )


def choose_mode() -> tuple[Any, str]:
    if (asked := wandb_mode()) != "online":
        return asked, f"WANDB_MODE is {asked}"

    import wandb

    try:
        if wandb.login(prompt=False, verify=False):
            return "online", ""
    except wandb.errors.Error as error:
        return "offline", str(error)
    return "offline", "not logged in; `wandb login` turns it on"
