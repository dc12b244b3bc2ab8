"""The finalists beside the references: in a table, and in a chart."""

from typing import Any

from sweep.final.references import REFERENCE
from sweep.final.scores import Figure
from sweep.report.charts import BLUE, GREY, ORANGE, Chart, axis, error_bars, figure_of, text
from sweep.report.final_tables import percent
from sweep.report.formats import Table
from sweep.report.stored import METRIC_NAMES, StoredSweep

MAX_TRIALS = 8
TICKS = [step * 10.0**power for power in range(-3, 5) for step in (1, 2, 5)]
MARGIN = 0.05  # of accuracy, above and below the marks


def shown(sweep: StoredSweep) -> list[str]:
    """The best finalists, and then the references from the best on the selection split down."""
    metric = sweep.rival_metric
    references = sorted(sweep.references, key=lambda x: -sweep.references[x]["selection"][metric])
    return sweep.finalists[:MAX_TRIALS] + references if references else []


def label_of(sweep: StoredSweep, name: str) -> str:
    methods = (record.settings["ssl.method"] for record in sweep.records if record.trial == name)
    return sweep.title_of(name) + "".join(f" ({each.rpartition(':')[2]})" for each in methods)


def encoders(sweep: StoredSweep) -> list[Table]:
    figures = {sweep.label(x): x for x in sweep.main_figures if x.metric != "top5"}
    rows = [
        [
            label_of(sweep, name),
            *costs(sweep.encoders.get(name, {})),
            "–" if (value := sweep.on_selection(name)) is None else f"{100 * value:.1f}",
            *(percent(sweep.scores.of(name, figure)) for figure in figures.values()),
        ]
        for name in shown(sweep)
    ]
    note = (
        f"Accuracies are in percent. Selection is {METRIC_NAMES[sweep.rival_metric]} on the "
        "selection split, which ranks the references; the columns after it are test figures."
    )
    note += " A trial's ± is half of the 95% interval over its seeds." * bool(sweep.finalists)
    if sweep.timed_on:
        note += f" Times are of the network alone, on {sweep.timed_on}."
    headings = ["Encoder", "Size", "Parameters", "ms an image", "Selection", *figures]
    return [Table("Encoders", headings, rows, note)] if rows else []


def costs(encoder: dict[str, Any]) -> list[str]:
    if "milliseconds" not in encoder:
        return [f"{encoder['size']} px" if encoder else "–", "–", "–"]
    millions, time = encoder["parameters"] / 1e6, float(f"{encoder['milliseconds']:.3g}")
    return [f"{encoder['size']} px", f"{millions:.{1 if millions >= 1 else 2}f} M", f"{time:g}"]


def accuracy_against_time(sweep: StoredSweep) -> list[Chart]:
    figure, floors = Figure(sweep.rival_metric), []
    traces: list[dict[str, Any]] = []
    for name in shown(sweep):
        if (score := sweep.scores.of(name, figure)) is None:
            continue
        if "milliseconds" in (encoder := sweep.encoders.get(name, {})):
            colour = BLUE if name.startswith(REFERENCE) else ORANGE
            symbol = "star" if name == sweep.decision.get("use") else "circle"
            marker = {"color": colour, "symbol": symbol, "size": 16 if symbol == "star" else 10}
            traces.append(
                {"x": [encoder["milliseconds"]], "y": [score.mean], "error_y": error_bars([score])}
                | {"mode": "markers+text", "text": [text(label_of(sweep, name)[-40:])]}
                | {"marker": marker, "name": text(sweep.title_of(name)), "cliponaxis": False}
            )
        elif not encoder:
            floors.append(dashed_line(score.mean, sweep.title_of(name)))
    if not traces:
        return []
    place_labels(traces)
    heights = [trace["y"][0] for trace in traces] + [line["y0"] for line in floors]
    x = axis("milliseconds an image", type="log", tickvals=TICKS, tickformat="~g")
    y = axis(sweep.label(figure), True, range=[min(heights) - MARGIN, max(heights) + MARGIN])
    layout = figure_of(traces, x, y, shapes=floors, showlegend=False)
    note = "On the test images. Up and to the left is better, and the star is the encoder to take."
    return [Chart("Accuracy against time", layout, note, wide=True)]


def place_labels(traces: list[dict[str, Any]]) -> None:
    """Each label points towards the middle, so that it stays inside the chart.

    A trial takes as long as its starting weights, so its label goes above and theirs below.
    """
    times = [trace["x"][0] for trace in traces]
    middle = (min(times) * max(times)) ** 0.5
    for trace, time in zip(traces, times, strict=True):
        height = "top" if trace["marker"]["color"] == ORANGE else "bottom"
        trace["textposition"] = f"{height} {'right' if time <= middle else 'left'}"


def dashed_line(y: float, label: str) -> dict[str, Any]:
    line = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": y, "y1": y}
    return line | {
        "line": {"color": GREY, "dash": "dash", "width": 1},
        "label": {"text": text(label), "textposition": "end", "font": {"color": "#59636e"}},
    }
