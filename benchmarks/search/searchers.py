"""The four searchers. Each trains one trial at a time, and pays for it by the epoch."""

import zlib
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import optuna

from benchmarks.search.spaces import ROW, TableSpace, space_of
from benchmarks.search.tables import Task
from ssl_lib.registry import METRICS
from sweep.records.ranking import ranked
from sweep.records.trials import Record
from sweep.registry import SAMPLERS
from sweep.search.promotion import Deadline, Promoter
from sweep.search.proposer import TRIALS_PER_GROUP
from sweep.search.samplers.base import Sampler, SearchState
from sweep.search.samplers.first_release import sample_as_released
from sweep.search.samplers.tpe import as_code, as_distribution, as_value, tpe_sampler
from sweep.search.schedulers.asha import should_prune_for_good
from sweep.space.space import Params
from sweep.space.strategy import EarlyTerminate, Strategy

METRIC = METRICS["knn_top1"]  # stands for each table's own, signed so that higher is better
BUDGETS = (5, 10, 20)  # in full runs
MOST_EVALUATIONS = 50  # of a run, beside those at the rungs

Picks = list[int | None]  # for each budget, the row that the searcher would take


class Replay:
    def __init__(self, task: Task, seed: int, first_rung: float) -> None:
        self.task, self.records = task, list[Record]()
        self.pruning = EarlyTerminate(min_iter=max(1, round(first_rung * task.epochs)))
        self.space: TableSpace = space_of(task, Strategy(seed=seed))
        self.stops = [*self.pruning.rungs(task.epochs), task.epochs]
        every = -(-task.epochs // MOST_EVALUATIONS)
        self.evaluated = sorted({*range(every, task.epochs, every), *self.stops})

    @property
    def spent(self) -> float:
        return sum(record.seconds for record in self.records)

    @property
    def has_rows(self) -> bool:
        return len(self.records) < len(self.task.rows)

    def propose(self, sampler: Sampler, starts: list[Params]) -> Params | None:
        space = self.space
        state = SearchState(space, [METRIC], self.records, space.tried, TRIALS_PER_GROUP, starts)
        rows = map(space.nearest, sampler(state) if self.has_rows else ())
        return next((row for row in rows if row[ROW] not in space.tried), None)

    def start(self, row: Params) -> Record:
        self.space.tried.add(row[ROW])
        settings = {"train.epochs": self.task.epochs}
        self.records.append(Record(f"{len(self.records):04}", row, settings, started=0))
        return self.records[-1]

    def advance(self, record: Record) -> None:
        """Trains it to its next rung, or to the end, unless it diverges first."""
        curve = self.task.curves[int(record.params[ROW])]
        stop = next(each for each in self.stops if each > record.epochs)
        record.status, record.is_paused = "completed" if stop == self.stops[-1] else "pruned", False
        for epoch in [each for each in self.evaluated if record.epochs < each <= stop]:
            record.epochs = record.seconds = epoch
            if np.isnan(curve[epoch]):
                record.status = "diverged"
                return
            record.history.append({"epoch": epoch, METRIC.name: float(curve[epoch])})

    def best(self) -> int | None:
        return next((int(record.params[ROW]) for record in ranked(self.records, METRIC)), None)

    def picks(self, after_each_trial: Iterator[int | None]) -> Picks:
        """Of a searcher that does not know its budget. A trial that overruns it does not count."""
        picks: Picks = [None] * len(BUDGETS)
        for pick in after_each_trial:
            fits = [self.spent <= budget * self.task.epochs for budget in BUDGETS]
            picks = [pick if is_in else old for is_in, old in zip(fits, picks, strict=True)]
            if not any(fits):
                break
        return picks


def ours(task: Task, seed: int, first_rung: float) -> Picks:
    """The tables have no recipe, so it starts as for one that lies outside the space."""

    def pick(budget: int) -> int | None:
        replay = Replay(task, seed, first_rung)
        promoter = Promoter(replay.pruning, METRIC, lambda record: None)
        propose = partial(replay.propose, SAMPLERS["bayes"], [replay.space.nearest({})])
        while True:
            deadline = Deadline(budget * task.epochs - replay.spent)
            pick = replay.best()
            if (chosen := promoter.next_trial(replay.records, propose, deadline)) is None:
                return pick
            record = replay.start(chosen) if isinstance(chosen, dict) else chosen
            replay.advance(record)
            record.is_paused, record.is_smoothed = record.status == "pruned", True
            if replay.spent > budget * task.epochs:
                return pick

    return [*map(pick, BUDGETS)]


def pruning_for_good(replay: Replay, sampler: Sampler) -> Iterator[int | None]:
    while row := replay.propose(sampler, []):
        replay.advance(record := replay.start(row))
        while record.status == "pruned":
            if should_prune_for_good(record, replay.records, METRIC, replay.pruning):
                break
            replay.advance(record)
        yield replay.best()


def release(task: Task, seed: int, first_rung: float) -> Picks:
    """The code with which a sweep of version 0.1.0 carries on."""
    replay, sampler = Replay(task, seed, first_rung), tpe_sampler(seed)
    return replay.picks(pruning_for_good(replay, partial(sample_as_released, sampler=sampler)))


def random(task: Task, seed: int, first_rung: float) -> Picks:
    replay = Replay(task, seed, first_rung)
    return replay.picks(pruning_for_good(replay, SAMPLERS["random"]))


def plain_optuna(task: Task, seed: int, first_rung: float) -> Picks:
    """Its default TPE and its Hyperband pruner. It takes the best final value."""
    replay = Replay(task, seed, first_rung)
    parameters, sampler = replay.space.parameters, optuna.samplers.TPESampler(seed=seed)
    known = {name: as_distribution(each) for name, each in parameters.items()}
    pruner = optuna.pruners.HyperbandPruner(replay.stops[0], task.epochs, reduction_factor=3)
    study = optuna.create_study(direction="maximize", pruner=pruner, study_name=f"seed {seed}")
    rng = np.random.default_rng(seed)

    def suggest() -> Params:
        """From a copy of the study, so that the study itself is told of the row that really ran."""
        if len(replay.records) < 10:  # TPE's own number of random trials
            return replay.space.draw(rng)
        copy = optuna.create_study(direction="maximize", sampler=sampler)
        copy.add_trials(study.get_trials(deepcopy=False))
        asked = copy.ask(known).params
        return replay.space.nearest({k: as_value(v, asked[k]) for k, v in parameters.items()})

    def trials() -> Iterator[int | None]:
        final: dict[int, float] = {}
        while replay.has_rows:
            record = replay.start(suggest())
            study.enqueue_trial({k: as_code(v, record.params[k]) for k, v in parameters.items()})
            trial = study.ask(known)
            while record.status == "running":
                replay.advance(record)
                if record.status == "pruned":
                    trial.report(record.history[-1][METRIC.name], record.epochs)
                    record.status = "pruned" if trial.should_prune() else "running"
            if record.status == "completed":
                final[int(record.params[ROW])] = value = record.history[-1][METRIC.name]
                study.tell(trial, value)
            else:
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
            yield max(final, key=final.__getitem__, default=None)

    return replay.picks(trials())


SEARCHERS: dict[str, Callable[[Task, int, float], Picks]] = {
    "ours": ours,
    "release": release,
    "optuna": plain_optuna,
    "random": random,
}


def regrets_on(task: Task, seeds: int, first_rung: float) -> dict[str, np.ndarray]:
    """For each searcher, (seeds, budgets). Having nothing to pick is a regret of 1."""
    first = zlib.crc32(task.name.encode()) // 4  # so that tasks with the same rows draw others
    picks = {
        name: [search(task, first + seed, first_rung) for seed in range(seeds)]
        for name, search in SEARCHERS.items()
    }
    return {
        name: np.array([[1 if x is None else task.regrets[x] for x in row] for row in rows])
        for name, rows in picks.items()
    }
