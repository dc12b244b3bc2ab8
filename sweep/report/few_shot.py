"""Accuracy with only a few labels a class."""

from dataclasses import replace

from ssl_lib.evaluate.shots import DRAWS
from sweep.final.intervals import Estimate
from sweep.final.names import MAJORITY_CLASS
from sweep.final.scores import SHOTS, Figure
from sweep.report.charts import PALETTE, Chart, axis, dashed_line, error_bars, figure_of, text
from sweep.report.estimates import about_means, percent
from sweep.report.final_tables import shown_candidates
from sweep.report.formats import Table
from sweep.report.stored import StoredSweep


def accuracy_against_labels(sweep: StoredSweep) -> list[Table | Chart]:
    scores, whole = sweep.scores, Figure(sweep.headline.metric)
    figures = [replace(whole, benchmark=SHOTS, shots=shots) for shots in scores.shots] + [whole]
    curves: dict[str, list[Estimate]] = {}
    for name in shown_candidates(sweep) if scores.shots else ():
        if len(found := [*filter(None, (scores.of(name, x) for x in figures))]) == len(figures):
            curves[name] = found
    if not curves:
        return []

    steps = [*map(str, scores.shots), "all"]
    note = f"{sweep.label(whole)} on the test images. Each is a mean over {DRAWS} choices of the "
    note += "labelled images, which are the same for every encoder. "
    note += about_means(sweep, (each for curve in curves.values() for each in curve))
    rows = [[sweep.heading_of(name), *map(percent, curve)] for name, curve in curves.items()]
    traces = [
        {"x": [*range(len(steps))], "y": [each.mean for each in curve], "mode": "lines+markers"}
        | {"error_y": error_bars(curve), "marker": {"color": colour}}
        | {"name": text(sweep.title_of(name)[-40:])}
        for (name, curve), colour in zip(curves.items(), PALETTE, strict=False)
    ]
    floors = [dashed_line(x, "the majority class") for x in scores.values(MAJORITY_CLASS, whole)]
    x = axis("labels a class", tickvals=[*range(len(steps))], ticktext=steps)
    figure = figure_of(traces, x, axis(sweep.label(whole), True), shapes=floors, showlegend=True)
    return [
        Chart("Accuracy against labels a class", figure, wide=True),
        Table("With few labels a class", ["Encoder", *steps], rows, note),
    ]
