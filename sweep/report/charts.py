"""The report's charts, as Plotly's JSON. Each function gives none if it has nothing to show."""

import html
from dataclasses import dataclass, replace
from typing import Any

from ssl_lib.config.corruptions import BENCHMARKS
from ssl_lib.evaluate.metrics.base import Metric
from ssl_lib.registry import METRICS
from sweep.final.intervals import Estimate
from sweep.final.scores import Figure
from sweep.records.ranking import pareto_front
from sweep.records.trials import Record
from sweep.report.estimates import coverage
from sweep.report.final_tables import shown_candidates
from sweep.report.stored import StoredSweep
from sweep.space.strategy import EarlyTerminate
from sweep.terminal import show, show_params

BLUE, ORANGE, GREY, RED = "#2a6fb0", "#d9730d", "#9aa3ad", "#c0392b"
PALETTE = (ORANGE, BLUE, "#1b9e77", "#7e57c2", "#d6569b", "#8c6d31", "#17a2b8", "#555555")
LOG_SCALE = {"type": "log", "minorloglabels": "complete"}
STYLES = {  # by status: colour and marker
    "pruned": ("#5f6b78", "x-thin-open"),
    "diverged": (RED, "triangle-down-open"),
    "unfinished": ("#17a2b8", "circle-open"),
    "completed": (BLUE, "circle"),
    "best": (ORANGE, "star"),
}
MANY = 100  # trials, above which they are drawn fainter

Json = dict[str, Any]


@dataclass(frozen=True)
class Chart:
    title: str
    figure: Json
    note: str = ""
    wide: bool = False
    is_tall: bool = False


def text(value: object) -> str:
    """Escapes text, because Plotly reads HTML tags in its labels."""
    return html.escape(str(value), quote=False)


def axis(title: str, is_accuracy: bool = False, **more: Any) -> Json:
    shown = {"tickformat": ".1~%"} if is_accuracy else {}
    look = {"gridcolor": "#eceef1", "zeroline": False, "automargin": True}
    return {"title": {"text": text(title), "standoff": 8}, **look, **shown, **more}


def axis_of(metric: Metric) -> Json:
    return axis(metric.name, metric.is_accuracy)


def figure_of(traces: list[Json], x: Json, y: Json, **more: Any) -> Json:
    layout = {
        "xaxis": x,
        "yaxis": y,
        "margin": {"l": 10, "r": 10, "t": 10, "b": 10},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "font": {"family": "system-ui, sans-serif", "size": 13, "color": "#333"},
        "hovermode": "closest",
        "plot_bgcolor": "white",
    }
    return {"data": [{"type": "scatter", **trace} for trace in traces], "layout": layout | more}


def dashed_line(y: float, label: str) -> Json:
    line = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": y, "y1": y}
    return line | {
        "line": {"color": GREY, "dash": "dash", "width": 1},
        "label": {"text": text(label), "textposition": "start", "font": {"color": "#59636e"}},
    }


def by_status(sweep: StoredSweep) -> dict[str, list[Record]]:
    """The trials that have been evaluated, in the order in which they are drawn."""
    groups: dict[str, list[Record]] = {status: [] for status in STYLES}
    for record in sweep.records:
        if record.value(sweep.metric) is not None:
            status = "best" if record is sweep.best else record.status
            groups[status if status in STYLES else "unfinished"].append(record)
    return {status: records for status, records in groups.items() if records}


def dots(status: str, records: list[Record], x: list[Any], y: list[Any]) -> Json:
    colour, symbol = STYLES[status]
    size = 14 if status == "best" else 8 if len(records) < MANY else 5
    return {
        "name": status,
        "mode": "markers",
        "x": x,
        "y": y,
        "marker": {"color": colour, "symbol": symbol, "size": size},
        "hovertext": [
            text(f"trial {each.trial} {show_params(each.shown_params)}") for each in records
        ],
        "hoverinfo": "text+y",
    }


def scatter(sweep: StoredSweep, x: str, y: str) -> list[Json]:
    """Two metrics of each trial, at its best evaluation."""
    return [
        dots(
            status, records, *([r.best(sweep.metric).get(name) for r in records] for name in (x, y))
        )
        for status, records in by_status(sweep).items()
    ]


def effects(sweep: StoredSweep) -> list[Chart]:
    charts: list[Chart] = []
    for name, spec in sweep.parameters.items() if sweep.ranking else ():
        listed = spec.get("values")
        places = {repr(value): place for place, value in enumerate(listed or ())}
        traces = []
        for status, records in by_status(sweep).items():
            records = [record for record in records if name in record.settings]
            x = [record.params[name] for record in records]
            if listed:  # side by side, so that equal scores stay apart
                nudges = [(int(r.trial) * 0.618 % 1 - 0.5) / 3 for r in records]
                x = [places[repr(value)] + nudge for value, nudge in zip(x, nudges, strict=True)]
            traces.append(
                dots(status, records, x, [record.value(sweep.metric) for record in records])
            )
        scale: Json = LOG_SCALE if "log" in spec.get("distribution", "") else {}
        if listed:
            labels = [text(show(value)[-32:]) for value in listed]
            scale = {
                "tickvals": [*range(len(listed))],
                "ticktext": labels,
                "range": [-0.5, len(listed) - 0.5],
            }
        figure = figure_of(traces, axis(name, **scale), axis_of(sweep.metric))
        note = "" if charts else "A mark for each trial, at its best on the selection split."
        charts.append(Chart(name, figure, note, wide=len(sweep.parameters) == 1))
    return charts


def curves(sweep: StoredSweep) -> list[Chart]:
    traces, name = [], sweep.metric.name
    for status, records in by_status(sweep).items():
        rows = [row for record in records for row in (*record.curve, {})]  # a gap after each
        line = {"color": STYLES[status][0], "width": 3 if status == "best" else 1.2}
        faint = 0.25 if len(records) > MANY else 0.8
        traces.append(
            {
                "mode": "lines",
                "line": line,
                "opacity": faint,
                "hoverinfo": "skip",
                "showlegend": False,
            }
            | {"x": [row.get("epoch") for row in rows], "y": [row.get(name) for row in rows]}
            | {"legendgroup": status}
        )
        marked = [r.best(sweep.metric) if status == "best" else r.history[-1] for r in records]
        places = ([row[key] for row in marked] for key in ("epoch", name))
        traces.append(dots(status, records, *places) | {"legendgroup": status})
    if not traces:
        return []
    longest = max(record.settings["train.epochs"] for record in sweep.records)
    rungs = EarlyTerminate(**sweep.space["early_terminate"] or {}).rungs(longest)
    dotted = {
        "type": "line",
        "yref": "paper",
        "y0": 0,
        "y1": 1,
        "line": {"color": GREY, "dash": "dot", "width": 1},
    }
    shapes = [dotted | {"x0": rung, "x1": rung} for rung in rungs]
    note = "Dotted lines are ASHA's rungs, and a cross is where it stopped a trial." * bool(rungs)
    if any(record.initial for record in sweep.records):
        note = f"On the selection split. Epoch 0 is before any training. {note}".strip()
    figure = figure_of(traces, axis("epoch"), axis_of(sweep.metric), shapes=shapes)
    return [Chart("Learning curves", figure, note, wide=True)]


def trade_off(sweep: StoredSweep) -> list[Chart]:
    if len(sweep.metrics) < 2 or not sweep.ranking:
        return []
    y, x = sweep.metrics[:2]
    front = pareto_front(sweep.records, sweep.metrics, sweep.compared)
    places = ([record.best(y)[metric.name] for record in front] for metric in (x, y))
    rings = dots("completed", front, *places) | {"name": "Pareto front"}
    rings["marker"] = {"symbol": "circle-open", "size": 18, "color": "#1b9e77"}
    figure = figure_of([*scatter(sweep, x.name, y.name), rings], axis_of(x), axis_of(y))
    return [
        Chart(
            f"{y.name} against {x.name}", figure, "Every trial, on the selection split.", wide=True
        )
    ]


def agreement(sweep: StoredSweep) -> list[Chart]:
    if not (traces := scatter(sweep, "invariance", "diversity")):
        return []
    figure = figure_of(traces, axis_of(METRICS["invariance"]), axis_of(METRICS["diversity"]))
    note = (
        "Invariance is how near a view's embedding stays to its image's, and diversity how far an "
        "image's views spread. A collapsed encoder has 1 and 0.135."
    )
    return [Chart("Invariance against diversity", figure, note, wide=True)]


def error_bars(estimates: list[Estimate]) -> Json:
    estimates = [each.within(0, 1) for each in estimates]
    above = [0 if each.high is None else each.high - each.mean for each in estimates]
    below = [0 if each.low is None else each.mean - each.low for each in estimates]
    return {"type": "data", "array": above, "arrayminus": below, "thickness": 1, "width": 3}


def robustness(sweep: StoredSweep) -> list[Chart]:
    """For each benchmark: against clean accuracy, and by severity."""
    charts, scores = [], sweep.scores
    for benchmark, title in BENCHMARKS.items():
        whole, against, by_severity = Figure("top1", benchmark, "all"), [], []
        for name, colour in zip(shown_candidates(sweep), PALETTE, strict=False):
            clean, corrupted = scores.of(name, Figure()), scores.of(name, whole)
            if not (clean and corrupted):
                continue
            look = {"name": text(sweep.title_of(name)), "marker": {"color": colour, "size": 9}}
            look |= {"hovertext": text(sweep.settings_of(name))}
            against.append(
                look
                | {"mode": "markers", "x": [clean.mean], "y": [corrupted.mean]}
                | {"error_x": error_bars([clean]), "error_y": error_bars([corrupted])}
            )
            steps = [scores.of(name, replace(whole, severity=each)) for each in scores.severities]
            estimates = [clean, *filter(None, steps)]
            by_severity.append(
                look
                | {"x": [0, *scores.severities], "y": [each.mean for each in estimates]}
                | {"mode": "lines+markers", "error_y": error_bars(estimates)}
            )
        if against:
            covers = coverage(sweep, (scores.of(name, whole) for name in shown_candidates(sweep)))
            label, note = sweep.label(whole), f"Linear top-1, with 95% intervals {covers}."
            clean_images, images = (sweep.images_behind(x)["images"] for x in ("clean", benchmark))
            if images != clean_images:
                note += f" Clean is of {clean_images:,} images, and the rest of {images:,}."
            ticks: Json = {
                "tickvals": [0, *scores.severities],
                "ticktext": ["clean", *map(str, scores.severities)],
            }
            one = figure_of(against, axis("clean", True), axis(title, True), showlegend=True)
            of_each = sweep.label(replace(whole, severity=1))
            two = figure_of(
                by_severity, axis("severity", **ticks), axis(of_each, True), showlegend=True
            )
            charts += [
                Chart(f"Accuracy against {label}", one, note),
                Chart(f"{title} by severity", two, note),
            ]
    return charts
