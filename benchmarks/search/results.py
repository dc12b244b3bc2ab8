"""The regrets as tables, as JSON and as a chart."""

from pathlib import Path
from statistics import fmean

import numpy as np
from scipy.special import stdtrit

from benchmarks.search.searchers import BUDGETS, SEARCHERS
from sweep.report.charts import PALETTE

Regrets = list[tuple[str, dict[str, np.ndarray]]]  # each task's table, and its (seeds, budgets)


def by_table(regrets: Regrets) -> dict[str, dict[str, np.ndarray]]:
    """For each searcher, the mean over a table's tasks."""
    return {
        table: {x: np.mean([own[x] for of, own in regrets if of == table], 0) for x in SEARCHERS}
        for table in dict(regrets)
    }


def means(regrets: Regrets) -> dict[str, dict[str, dict[int, float]]]:
    return {
        table: {k: dict(zip(BUDGETS, v.mean(0).tolist(), strict=True)) for k, v in own.items()}
        for table, own in by_table(regrets).items()
    }


def half_width(values: np.ndarray) -> float:
    return float(stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / len(values) ** 0.5)


def print_tables(regrets: Regrets) -> None:
    print("\nMean regret by the budget in full runs, with 95% intervals over the seeds")
    for table, own in by_table(regrets).items():
        print(f"\n{table:<10}" + "".join(f"{each:>17}" for each in (*BUDGETS, "mean")))
        for name, values in own.items():
            cells = (f"{x.mean():.3f} ± {half_width(x):.3f}" for x in (*values.T, values.mean(1)))
            print(f"{name:<10}" + "".join(f"{cell:>17}" for cell in cells))
    print("\nOurs, as a share of the best other's regret")
    parts = {"All tasks": regrets, "Odd-numbered": regrets[::2], "Even-numbered": regrets[1::2]}
    for title, part in parts.items():
        shares = {table: share_of_best(own) for table, own in by_table(part).items()}
        each = ", ".join(f"{table} {share:.2f}" for table, share in shares.items())
        print(f"{title}: {each}; mean {fmean(shares.values()):.2f}" if part else f"{title}: none")


def share_of_best(own: dict[str, np.ndarray]) -> float:
    best = min(values.mean() for name, values in own.items() if name != "ours")
    return float((own["ours"].mean() + 1e-9) / (best + 1e-9))


def plot(regrets: Regrets, file: Path) -> None:
    from plotly.subplots import make_subplots

    tables = by_table(regrets)
    figure = make_subplots(cols=len(tables), subplot_titles=[*tables])
    for column, own in enumerate(tables.values(), start=1):
        for (name, values), colour in zip(own.items(), PALETTE, strict=False):
            bars = {"array": [*map(half_width, values.T)], "thickness": 1}
            line = {"x": BUDGETS, "y": values.mean(0), "error_y": bars, "line_color": colour}
            figure.add_scatter(**line, name=name, showlegend=column == 1, row=1, col=column)
    figure.update_xaxes(title="budget, in full runs", type="log", tickvals=BUDGETS)
    figure.update_yaxes(rangemode="nonnegative")
    figure.update_layout(template="plotly_white", yaxis_title="mean regret", margin={"t": 40})
    figure.write_html(file)
