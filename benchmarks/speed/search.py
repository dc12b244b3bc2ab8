"""The product's own TPE and ASHA, replayed on the curves of a grid that was trained in full."""

import subprocess
import tempfile
from statistics import mean
from typing import Any

from benchmarks.speed.bench import Bench
from benchmarks.speed.figures import heading, show
from benchmarks.speed.slots import GRID, command
from ssl_lib.io.storage import Folder
from ssl_lib.registry import METRICS
from sweep.records.trials import Record, load_records
from sweep.search.search import Search
from sweep.search.worker import TrialUpdate
from sweep.space.loading import load_space

METRIC, SEEDS, SHARE = METRICS["knn_top1"], 51, 1 / 4
ASHA = {"early_terminate": {"type": "hyperband", "min_iter": 2, "eta": 3}}
SEARCHES = {
    "random": {"method": "random"},
    "random with ASHA": {"method": "random", **ASHA},
    "TPE with ASHA": {"method": "bayes", **ASHA},
}


def measure(bench: Bench) -> None:
    out = bench.out / "grid"  # kept, so it is trained only once
    subprocess.run(command("run", bench, out), check=True, stdout=subprocess.DEVNULL)
    grid = load_records(Folder(str(out.absolute())))
    heading(f"Points below the best of a grid of {len(grid)}, with a quarter of its epochs")
    scores = [100 * record.value(METRIC) for record in grid if record.status == "completed"]
    show("kNN top-1 over the grid", scores, "{:.1f}")
    for name, strategy in SEARCHES.items():
        behind = [max(scores) - best_found(grid, strategy | {"seed": n}) for n in range(SEEDS)]
        show(f"{name}, over {SEEDS} seeds", behind, "{:.2f}", most=0.5 if "TPE" in name else None)
        show("  seeds within half a point", [mean(each <= 0.5 for each in behind)], "{:.0%}")


def best_found(grid: list[Record], strategy: dict[str, Any]) -> float:
    """One trial at a time, until the epochs run out."""
    space = load_space(GRID, strategy | {"run_cap": len(grid)}, demo=False)
    left, best = SHARE * sum(record.epochs for record in grid), 0.0
    with tempfile.TemporaryDirectory() as out:
        search = Search(space, METRIC, Folder(out))
        while record := search.start_next():
            real = next(each for each in grid if each.params == record.params)
            for count, row in enumerate(real.history, start=1):
                if (left := left - (row["epoch"] - record.epochs)) < 0:
                    return best
                search.report(record, TrialUpdate(0, row["epoch"], real.history[:count]))
                if real.status == "completed":
                    best = max(best, 100 * row[METRIC.name])
                if record.status == "pruned":
                    break
            else:
                search.report(record, TrialUpdate(outcome=real.status))
    return best
