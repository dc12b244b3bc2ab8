"""Opens and finishes a sweep's W&B runs, each within a time limit, and says when W&B has failed."""

import logging
import shutil
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from ssl_lib.io.storage import Folder
from sweep.space.strategy import Strategy

CONNECT_SECONDS, FINISH_SECONDS = 20, 30
# The client has no call that says whether a run was delivered, but its log does.
CLIENT_LOG, GAVE_UP = "logs/debug-internal.log", "filestream: fatal error"
DELETED = ("previously created and deleted", "not found while streaming")
log = logging.getLogger(__name__)


class Outage(Exception):
    """The service is silent, or refuses."""


class RunDeleted(Exception):
    """Someone has deleted the run, and W&B never takes its id again."""


class WandbRuns:
    def __init__(self, strategy: Strategy, out: Folder, sweep_id: str) -> None:
        self.strategy, self.out = strategy, out
        self.sweep_id, self.group = sweep_id, f"{strategy.name}-{sweep_id}"
        # W&B needs a disk, so for a bucket each run is copied there as it ends.
        self.local = tempfile.mkdtemp(prefix="ssl-sweep-") if out.is_remote else out.path
        self._spent_ids = Counter[str]()  # by the run's name
        self._only_local: set[Path] = set()

    def open(self, name: str, settings: dict[str, Any], mode: Any) -> Any:
        import wandb

        spent = self._spent_ids[name]
        try:
            run = wandb.init(
                mode=mode,
                dir=self.local,
                project=self.strategy.project,
                entity=self.strategy.entity,
                group=self.group,
                id=f"{self.sweep_id}-{name}" + f"-{spent + 1}" * bool(spent),
                name=f"{self.strategy.name}-{name}",
                config=settings,
                resume="allow" if mode == "online" else None,
                reinit="create_new",
                # The driver's output and machine say nothing about a trial.
                settings=wandb.Settings(
                    console="off",
                    x_disable_stats=True,
                    x_disable_meta=True,
                    init_timeout=CONNECT_SECONDS,
                    finish_timeout=FINISH_SECONDS if mode == "online" else 0,
                    finish_timeout_raises=True,
                    # By default, the Stop button of one run would interrupt the whole sweep.
                    stop_fn=lambda: log.warning("W&B cannot stop %s, which carries on.", name),
                ),
            )
        except (wandb.errors.Error, TimeoutError) as error:
            if mode != "online":
                raise
            self._spent_ids[name] += 1  # the client keeps hold of a failed attempt's id
            raise failure_in(str(error), str(error).partition("\n")[0]) from None
        self._only_local.add(Path(run.dir).parent)
        return run

    def finish(self, name: str, run: Any, exit_code: int = 0) -> None:
        files, is_online, why = Path(run.dir).parent, not run.offline, None
        try:
            run.finish(exit_code=exit_code)
        except TimeoutError:
            why = f"it did not take a run within {FINISH_SECONDS} s"
        logged = ""
        with suppress(FileNotFoundError):
            logged = (files / CLIENT_LOG).read_text(errors="replace")
        if is_online and (why or GAVE_UP in logged):
            self._only_local.discard(files)  # the caller writes it again
            failure = failure_in(logged, why or "it refused a run")
            self._spent_ids[name] += isinstance(failure, RunDeleted)
            raise failure
        if self.out.is_remote:
            (self.out / "wandb" / files.name).upload(files)
        self._only_local.discard(files)

    def close(self) -> None:
        if self.out.is_remote and self._only_local:
            log.warning("Some of W&B's files are not in the bucket, but only in %s.", self.local)
        elif self.out.is_remote:
            shutil.rmtree(self.local, ignore_errors=True)


def failure_in(text: str, why: str) -> Exception:
    return RunDeleted() if any(sign in text for sign in DELETED) else Outage(why)
