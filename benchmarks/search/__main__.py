"""Replays four searchers on real learning curves, and prints their regrets. See docs/search.md."""

import argparse
import json
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from benchmarks.search.results import Regrets, means, plot, print_tables
from benchmarks.search.searchers import regrets_on
from benchmarks.search.tables import read_tasks
from ssl_lib.errors import InputError

SEEDS, FULL_SEEDS = 10, 100
FIRST_RUNG = 1 / 8  # of a run's epochs, as in the shipped spaces


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.search", description=__doc__)
    parser.add_argument("--curves", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--json", type=Path, metavar="FILE", help="for the mean regrets")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="for a chart of them, as HTML")
    parser.add_argument("--full", action="store_true", help=f"{FULL_SEEDS} seeds, not {SEEDS}")
    parser.add_argument("--seeds", type=int, help="any other number of them")
    parser.add_argument("--first-rung", type=float, default=FIRST_RUNG, metavar="SHARE")
    options = parser.parse_args()
    seeds = options.seeds or (FULL_SEEDS if options.full else SEEDS)
    if seeds < 2 or not 0 < options.first_rung < 1:
        parser.error("--seeds must be at least 2, and --first-rung between 0 and 1")
    for file in filter(None, [options.json, options.plot]):
        file.parent.mkdir(parents=True, exist_ok=True)

    tasks, regrets = read_tasks(options.curves), Regrets()
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        found = pool.map(partial(regrets_on, seeds=seeds, first_rung=options.first_rung), tasks)
        for number, (task, by_searcher) in enumerate(zip(tasks, found, strict=True)):
            print(f"{number + 1} of {len(tasks)}: {task.table}, {task.name}", flush=True)
            regrets.append((task.table, by_searcher))
    print_tables(regrets)
    if options.json:
        options.json.write_text(json.dumps(means(regrets), indent=2))
    if options.plot:
        plot(regrets, options.plot)


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
