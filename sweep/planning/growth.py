"""A sweep that is given more values, wider ranges or more epochs than it began with."""

from dataclasses import replace
from typing import Any

from ssl_lib.config.keys import flatten
from ssl_lib.errors import some
from ssl_lib.io.storage import Folder
from sweep.records.backups import BACKUPS
from sweep.records.folder import BACKED_UP, EARLIER, OUTPUTS, OWN_METHODS
from sweep.records.trials import RECORD, load_records, trial_folder, write_record
from sweep.space.parameters import Choice, includes
from sweep.space.space import Space
from sweep.space.syntax import parse_parameters
from sweep.terminal import count

EPOCHS = "train.epochs"


class Growth:
    def __init__(self, space: Space, stored: dict[str, Any]) -> None:
        """`stored` is the sweep's space.yaml."""
        self.space, fixed = space, flatten(stored["config"])
        known = {k: v for k, v in stored["parameters"].items() if k in space.parameters}
        self.widened = {
            name: old
            for name, old in parse_parameters(known, space.keys).items()
            if old.as_yaml() != space.parameters[name].as_yaml()
            and includes(space.parameters[name], old)
        }
        self.newly_swept = {
            name: new.nearest(fixed[name])
            for name, new in space.parameters.items()
            if name in fixed and includes(new, Choice([fixed[name]]))
        }
        before, now = fixed.get(EPOCHS), min(each.train.epochs for each in space.corner_configs)
        is_fixed = EPOCHS not in space.parameters
        is_longer = is_fixed and before and now > before and not space.is_first_release
        self.epochs_before: int | None = before if is_longer else None

    @property
    def space_before(self) -> Space:
        """The space without its growth, which must be the stored one."""
        space, epochs = self.space, {EPOCHS: self.epochs_before} if self.epochs_before else {}
        if not (self.widened or self.newly_swept or epochs):
            return space
        swept = {k: v for k, v in space.parameters.items() if k not in self.newly_swept}
        fixed = space.fixed | self.newly_swept | epochs
        return replace(space, parameters=swept | self.widened, fixed=fixed)

    def describe(self, out: Folder) -> list[str]:
        trials, cap = len(load_records(out)), self.space.run_cap
        if self.epochs_before:
            return [
                f"The {count(trials, 'trial')} of {count(self.epochs_before, 'epoch')} cannot be "
                "continued, since their schedules ran for that length. They move to "
                f"{self._archive(out)}. The caches and the references' figures are reused, and a "
                "bayes search starts from the best of their settings."
                + " The budget starts afresh."
                * bool(self.space.device_hours)
            ]
        if not (grown := [*self.widened, *self.newly_swept]):
            return []
        full = " Raise run_cap to try the new values." * bool(cap and trials >= cap)
        return [
            f"The sweep has grown in {some(grown)}, and keeps its {count(trials, 'trial')}.{full}"
        ]

    def apply(self, out: Folder) -> None:
        """It comes before the new space is stored, and can be repeated after a crash."""
        if self.epochs_before:
            move_sweep(out, self._archive(out))
        for record in load_records(out) if self.newly_swept else ():
            params = self.newly_swept | record.params
            record.params = {name: params[name] for name in self.space.parameters}
            write_record(trial_folder(out, record.trial), record)

    def _archive(self, out: Folder) -> Folder:
        return out / EARLIER / f"{self.epochs_before}-epochs"


def move_sweep(out: Folder, to: Folder) -> None:
    """What is moved is a sweep's folder in its own right. The records go last."""
    shared = *BACKED_UP, *(f"{BACKUPS}/{name}" for name in BACKED_UP)
    code = [f"{OWN_METHODS}/{name}" for name in (out / OWN_METHODS).names()]
    for folder, _, name in (each.rpartition("/") for each in (*shared, *code) if out.has(each)):
        (to / folder).write(name, (out / folder).read(name))
    files = [name for name in OUTPUTS if name not in shared and out.has(name)]
    for part in "confirm", "trials", f"{BACKUPS}/confirm", f"{BACKUPS}/trials":
        files += [f"{part}/{k}" for k, v in (out / part).entries(True).items() if v.is_file]
    for name in sorted(files, key=lambda name: name.endswith(RECORD)):
        out.rename(name, f"{EARLIER}/{to.name}/{name}")
