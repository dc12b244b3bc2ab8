"""`optuna.db`, which is brought up to date with the trials that have changed."""

import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import optuna
import sqlalchemy
from optuna.exceptions import ExperimentalWarning
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial

from ssl_lib.evaluate.metrics.base import Metric
from ssl_lib.io.digests import digest
from ssl_lib.io.storage import Folder
from sweep.records.trials import Record
from sweep.search.study import distributions, frozen_trial
from sweep.space.space import Space

STUDY = "optuna.db"
# Optuna has no call that reopens a finished trial, which a promotion does.
REOPEN = (
    "UPDATE trials SET state = 'RUNNING' WHERE trial_id = :id",
    "DELETE FROM trial_values WHERE trial_id = :id",
)


class StudyFile:
    """It works on a local copy, since SQLite's locks fail on shared storage."""

    def __init__(self, out: Folder, space: Space, metric: Metric) -> None:
        self.out, self.name, self.known = out, space.strategy.name, distributions(space)
        self.metrics = [metric, *space.other_metrics]
        self._scratch = tempfile.TemporaryDirectory()
        self._path = Path(self._scratch.name, STUDY)
        self._shape = digest(self.name, repr(self.known))  # Optuna refuses to change these
        self._stored: dict[str, tuple[int, str | None]] = {}  # by trial: its id and its version
        self._storage: RDBStorage | None = None

    def write(self, records: list[Record]) -> None:
        is_new = False
        if not self._storage and not self._load(records):
            self._create()
            is_new = True
        changed = [x for x in records if self._stored.get(x.trial, (0, None))[1] != version_of(x)]
        for record in changed:
            self._put(record)
        if changed or is_new:
            self.out.write(STUDY, self._path.read_bytes())

    def close(self) -> None:
        self._disconnect()
        self._scratch.cleanup()

    def _connect(self) -> RDBStorage:
        self._storage = storage = RDBStorage(f"sqlite:///{self._path}")
        storage.engine.dispose()
        # The copy is scratch, and waiting for the disk at each commit is most of the time.
        sqlalchemy.event.listen(
            storage.engine, "connect", lambda sqlite, _: sqlite.execute("PRAGMA synchronous = OFF")
        )
        return storage

    def _disconnect(self) -> None:
        if self._storage:
            self._storage.remove_session()
            self._storage.engine.dispose()

    def _load(self, records: list[Record]) -> bool:
        """Whether the stored study can be carried on. It is derived, so any other is replaced."""
        with suppress(FileNotFoundError, KeyError, RuntimeError, sqlalchemy.exc.SQLAlchemyError):
            self._path.write_bytes(self.out.read(STUDY))
            storage = self._connect()
            self._study = storage.get_study_id_from_name(self.name)
            self._stored = {
                each.user_attrs["trial"]: (each._trial_id, each.system_attrs["version"])
                for each in storage.get_all_trials(self._study, deepcopy=False)
            }
            is_alike = storage.get_study_system_attrs(self._study)["shape"] == self._shape
            return is_alike and self._stored.keys() <= {record.trial for record in records}
        return False

    def _create(self) -> None:
        self._disconnect()
        self._path.unlink(missing_ok=True)
        storage, goals, self._stored = self._connect(), [each.goal for each in self.metrics], {}
        study = optuna.create_study(storage=storage, study_name=self.name, directions=goals)
        with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
            study.set_metric_names([each.name for each in self.metrics])
        self._study = storage.get_study_id_from_name(self.name)
        storage.set_study_system_attr(self._study, "shape", self._shape)

    def _put(self, record: Record) -> None:
        assert self._storage
        trial = frozen_trial(record, self.known, self.metrics)
        trial.system_attrs["version"] = version = version_of(record)
        if record.trial in self._stored:
            self._update(self._storage, number := self._stored[record.trial][0], trial)
        else:
            number = self._storage.create_new_trial(self._study, trial)
        self._stored[record.trial] = number, version

    def _update(self, storage: RDBStorage, number: int, trial: FrozenTrial) -> None:
        with storage.engine.begin() as connection:
            for statement in REOPEN:
                connection.execute(sqlalchemy.text(statement), {"id": number})
        before = storage.get_trial(number).intermediate_values
        for epoch, value in trial.intermediate_values.items() - before.items():
            storage.set_trial_intermediate_value(number, epoch, value)
        for name, value in trial.user_attrs.items():
            storage.set_trial_user_attr(number, name, value)
        storage.set_trial_system_attr(number, "version", trial.system_attrs["version"])
        if trial.state.is_finished():
            storage.set_trial_state_values(number, trial.state, trial.values)


def version_of(record: Record) -> str:
    return f"{record.started} {record.status} {len(record.history)}"
