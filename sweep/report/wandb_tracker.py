"""Mirrors the trial records to W&B, from a thread of the driver, so no trial ever waits for it."""

import copy
import logging
import os
import queue
import shutil
import tempfile
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ssl_lib.evaluate.metrics.base import Metric
from ssl_lib.io.storage import Folder
from sweep.planning.checks import wandb_mode
from sweep.records.trials import Record
from sweep.space.strategy import Strategy

if TYPE_CHECKING:
    from sweep.report.page import Report

CONNECT_SECONDS = 20
CLOSE_SECONDS = 60
log = logging.getLogger(__name__)


class WandbTracker:
    def __init__(self, strategy: Strategy, metric: Metric, out: Folder, sweep_id: str) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        os.environ.setdefault("WANDB_SILENT", "true")
        self.strategy, self.metric, self.out = strategy, metric, out
        self.sweep_id, self.group = sweep_id, f"{strategy.name}-{sweep_id}"
        self.mode, self._why = choose_mode()
        # W&B needs a disk, so for a bucket each run is copied there as it ends.
        self._local = tempfile.mkdtemp(prefix="ssl-sweep-") if out.is_remote else out.path
        self._runs: dict[str, Any] = {}
        self._logged: dict[str, int] = {}
        self._has_failed = False
        self._pending: queue.SimpleQueue[tuple[str, Callable[[], None]] | None] = (
            queue.SimpleQueue()
        )
        self._thread = threading.Thread(target=self._work, name="wandb", daemon=True)
        self._thread.start()

    def __str__(self) -> str:
        if self.mode == "online":
            return f"online: project {self.strategy.project}, group {self.group}"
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
        self._thread.join(CLOSE_SECONDS)
        if self._thread.is_alive():
            log.warning(
                "W&B has not caught up. Upload the rest with: wandb sync %s/wandb/*run-*",
                self._local,
            )
        elif self.out.is_remote and not (self._runs or self._has_failed):
            shutil.rmtree(self._local, ignore_errors=True)  # every run is in the bucket

    def _work(self) -> None:
        while pending := self._pending.get():
            subject, send = pending
            try:
                send()
            except Exception as error:  # nothing that W&B does may end a sweep
                self._has_failed = True
                log.warning("W&B did not take %s: %s", subject, error)

    def _publish(self, report: "Report") -> None:
        from sweep.report.wandb_media import figures, media

        run = self._open("report", {})
        run.log(media(report))
        run.summary.update(figures(report))
        self._finish(run)

    def _mirror(self, record: Record) -> None:
        if record.trial not in self._runs:
            if record.status == "interrupted":
                return  # it never started again
            self._runs[record.trial] = self._open(record.trial, record.settings)
            self._logged[record.trial] = 0
        run = self._runs[record.trial]
        for row in record.curve[self._logged[record.trial] :]:
            run.log({k: v for k, v in row.items() if v is not None}, step=row["epoch"], commit=True)
        self._logged[record.trial] = len(record.curve)
        if record.status != "running":
            best = {f"best_{self.metric.name}": record.value(self.metric)}
            run.summary.update({"status": record.status, **best, **record.ran_on})
            self._finish(self._runs.pop(record.trial), exit_code=int(record.status == "failed"))

    def _finish(self, run: Any, exit_code: int = 0) -> None:
        files = Path(run.dir).parent
        run.finish(exit_code=exit_code)
        if self.out.is_remote:
            (self.out / "wandb" / files.name).upload(files)

    def _open(self, name: str, settings: dict[str, Any], id_suffix: str = "") -> Any:
        import wandb

        try:
            return wandb.init(
                mode=self.mode,
                dir=self._local,
                project=self.strategy.project,
                entity=self.strategy.entity,
                group=self.group,
                id=f"{self.sweep_id}-{name}{id_suffix}",
                name=f"{self.strategy.name}-{name}",
                config=settings,
                resume="allow" if self.mode == "online" else None,
                reinit="create_new",
                # The driver's output and machine say nothing about a trial.
                settings=wandb.Settings(
                    console="off",
                    x_disable_stats=True,
                    x_disable_meta=True,
                    init_timeout=CONNECT_SECONDS,
                ),
            )
        except wandb.errors.Error as error:
            if self.mode != "online":
                raise
            log.warning("W&B is offline from here on: %s", str(error).partition("\n")[0])
            self.mode, self._why = "offline", "it could not be reached"
            return self._open(name, settings, "-offline")  # the failed attempt still holds its id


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
