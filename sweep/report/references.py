"""The finalists beside the references: in a table, and in a chart."""

from typing import Any

from sweep.final.names import REFERENCE
from sweep.final.scores import Figure
from sweep.report.charts import BLUE, ORANGE, Chart, axis, dashed_line, error_bars, figure_of, text
from sweep.report.estimates import about_means, percent
from sweep.report.formats import Table
from sweep.report.stored import METRIC_NAMES, StoredSweep

MAX_TRIALS = 8
TICKS = [step * 10.0**power for power in range(-3, 5) for step in (1, 2, 5)]
MARGIN = 0.03  # of accuracy, above and below the marks


def shown(sweep: StoredSweep) -> list[str]:
    """The best finalists, the baseline, and the references by their selection figures."""
    references = sorted(sweep.references, key=lambda x: -(sweep.comparisons.on_selection(x) or 0))
    trials = [*sweep.finalists[:MAX_TRIALS], *filter(None, [sweep.comparisons.baseline])]
    return trials + references if references else []


def label_of(sweep: StoredSweep, name: str) -> str:
    methods = (record.settings["ssl.method"] for record in sweep.records if record.trial == name)
    return sweep.heading_of(name) + "".join(f" ({each.rpartition(':')[2]})" for each in methods)


def encoders(sweep: StoredSweep) -> list[Table]:
    figures = {sweep.label(x): x for x in sweep.main_figures if x.metric != "top5"}
    rows = [
        [
            label_of(sweep, name),
            *(percent(sweep.scores.of(name, figure)) for figure in figures.values()),
            "–" if (x := sweep.comparisons.on_selection(name)) is None else f"{100 * x:.1f}",
            *costs(sweep.encoders.get(name, {})),
        ]
        for name in shown(sweep)
    ]
    note = about_means(sweep, (sweep.scores.of(name, sweep.headline) for name in shown(sweep)))
    note += f" Selection is {METRIC_NAMES[sweep.headline.metric]} on the selection split, which "
    note += "ranks the references; the columns before it are test figures."
    note += " A balanced accuracy is the mean of the classes' recalls." * (
        "balanced" in sweep.scores.metrics
    )
    if sweep.timed_on:
        note += f" Times are of the network alone, on {sweep.timed_on}."
    headings = ["Encoder", *figures, "Selection", "Size", "Parameters", "ms an image"]
    return [Table("Encoders", headings, rows, note)] if rows else []


def costs(encoder: dict[str, Any]) -> list[str]:
    if "milliseconds" not in encoder:
        return [f"{encoder['size']} px" if encoder else "–", "–", "–"]
    millions, time = encoder["parameters"] / 1e6, float(f"{encoder['milliseconds']:.3g}")
    return [f"{encoder['size']} px", f"{millions:.{1 if millions >= 1 else 2}f} M", f"{time:g}"]


def accuracy_against_time(sweep: StoredSweep) -> list[Chart]:
    figure, floors, heights = Figure(sweep.headline.metric), [], list[float]()
    traces: list[dict[str, Any]] = []
    for name in shown(sweep):
        if (score := sweep.scores.of(name, figure)) is None:
            continue
        drawn = score.within(0, 1)
        heights += [score.mean if end is None else end for end in (drawn.low, drawn.high)]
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
    x = axis("milliseconds an image", type="log", tickvals=TICKS, tickformat="~g")
    y = axis(sweep.label(figure), True, range=[min(heights) - MARGIN, max(heights) + MARGIN])
    layout = figure_of(traces, x, y, shapes=floors, showlegend=False)
    note = "On the test images. Up and to the left is better, and the star is the encoder to take."
    return [Chart("Accuracy against time", layout, note, wide=True)]


def place_labels(traces: list[dict[str, Any]]) -> None:
    """Each label points towards the middle, so that it stays inside the chart.

    A trial takes as long as its starting weights, so the lower one's label goes below.
    """
    times = [trace["x"][0] for trace in traces]
    middle = (min(times) * max(times)) ** 0.5
    for trace, time in zip(traces, times, strict=True):
        is_lower = any(x["x"] == [time] and x["y"] > trace["y"] for x in traces)
        height = "bottom" if is_lower else "top"
        trace["textposition"] = f"{height} {'right' if time <= middle else 'left'}"
