"""The search benchmark, on a small table whose regrets are known."""

import json
import subprocess
import sys

import pandas as pd
import pytest

from benchmarks.search.searchers import BUDGETS, SEARCHERS
from benchmarks.search.tables import read_tasks
from ssl_lib import InputError
from tests.support.samples import ROOT


@pytest.fixture
def curves(tmp_path):
    """Row n scores n. Row 20 is a point worse on another seed, 21 is cut short, and 22 diverges."""
    rows = [{"task": "t", "config_id": n, "lr": 2.0**n, "opt": "ab"[n % 2]} for n in range(23)]
    points = [
        {"task": "t", "config_id": n, "seed": 1, "epoch": epoch, "val_top1": n * epoch / 8}
        | ({"val_top1": None} if n == 22 and epoch > 2 else {})
        for n in range(23)
        for epoch in range(1, 3 if n == 21 else 9)
    ]
    points.append({"task": "t", "config_id": 20, "seed": 2, "epoch": 8, "val_top1": 18})
    pd.DataFrame(rows).to_csv(tmp_path / "made_configs.csv.gz", index=False)
    pd.DataFrame(points).to_csv(tmp_path / "made_curves.csv.gz", index=False)
    return tmp_path


def test_regret_is_scaled_and_judged_on_other_seeds(curves):
    (task,) = read_tasks(curves)
    assert task.regrets[[19, 20, 13, 0, 21]] == pytest.approx([0, 1 / 9, 6 / 9, 1, 1])
    (curves / "made_curves.csv.gz").unlink()
    with pytest.raises(InputError, match=r"has no made_curves\.csv\.gz beside it"):
        read_tasks(curves)


@pytest.mark.parametrize("name", SEARCHERS)
def test_with_enough_budget_each_searcher_picks_the_row_that_it_sees_as_best(name, curves):
    (task,) = read_tasks(curves)
    assert SEARCHERS[name](task, 0, 1 / 8)[-1] == 20


@pytest.mark.slow
def test_the_command_writes_each_mean_regret(curves):
    command = sys.executable, "-m", "benchmarks.search", "--curves", curves, "--seeds", "2"
    subprocess.run([*command, "--json", curves / "out.json"], cwd=ROOT, check=True)
    regrets = json.loads((curves / "out.json").read_text())["made"]
    assert {name: [*map(int, each)] for name, each in regrets.items()} == {
        name: [*BUDGETS] for name in SEARCHERS
    }
    assert regrets["ours"]["20"] == pytest.approx(1 / 9)
