"""The report's parts, in W&B's terms."""

import io
import re
from typing import Any

import wandb
from PIL import Image
from plotly.graph_objects import Figure

from sweep.records.folder import INTERVALS, read_table
from sweep.report.charts import Chart
from sweep.report.formats import Table
from sweep.report.page import Picture, Report


def intervals(report: Report) -> list[dict[str, Any]]:
    out = report.sweep.out
    return read_table(out, INTERVALS).to_pylist() if out.has(INTERVALS) else []


def figures(report: Report) -> dict[str, Any]:
    """The best trial's final figures, by names such as `c/all/top1`, and the answer in words."""
    sweep, summary = report.sweep, {}
    for row in intervals(report):
        if sweep.best and row["trial"] == sweep.best.trial:
            zero = row["depth"] == "zero" and "zero_depth"
            name = "/".join(filter(None, (row["benchmark"], row["group"], zero, row["metric"])))
            summary[name] = row["mean"]
            parts = (
                part
                for part in ("low", "high", "gain", "gain_low", "gain_high")
                if row[part] is not None
            )
            summary |= {f"{name}_{part}": row[part] for part in parts}
    return summary | {"answer": " ".join([f"{report.answer.headline}.", *report.answer.findings])}


def log_media(run: Any, report: Report) -> None:
    """Tables become files of the run.

    Left unbound they would become artifacts, which are staged outside the sweep's folder and are
    named by absolute paths, so that a copy of the folder could not be synced.
    """
    wandb.Table.MAX_ROWS = wandb.Table.MAX_ARTIFACT_ROWS
    logged = media(report)
    for name, part in logged.items():
        if isinstance(part, wandb.Table):
            part.bind_to_run(run, name, 0)
    run.log(logged)


def media(report: Report) -> dict[str, Any]:
    logged: dict[str, Any] = {}
    if rows := intervals(report):
        logged["tables/intervals"] = wandb.Table([*rows[0]], [[*row.values()] for row in rows])
    for part in report.parts:
        name = re.sub(r"[^a-z0-9]+", "_", part.title.lower()).strip("_")[:60]
        if isinstance(part, Table):
            headings: list[Any] = [text or " " * (n + 1) for n, text in enumerate(part.headings)]
            logged[f"tables/{name}"] = wandb.Table(headings, part.rows)
        elif isinstance(part, Chart):
            logged[f"charts/{name}"] = wandb.Plotly(Figure(part.figure))
        elif isinstance(part, Picture):
            logged[f"pictures/{name}"] = wandb.Image(
                Image.open(io.BytesIO(part.png)), caption=part.note
            )
    return logged
