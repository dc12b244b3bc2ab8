"""The finalists' figures after fine-tuning, in a table for each task."""

from ssl_lib.transfer.recipes import METRIC_NAMES, MODELS, TASKS
from sweep.final.scores import Figure
from sweep.report.estimates import about_gains, difference, verdict
from sweep.report.final_tables import by_candidate
from sweep.report.formats import Table
from sweep.report.stored import StoredSweep
from sweep.terminal import count


def label(sweep: StoredSweep, figure: Figure) -> str:
    data = sweep.transfers[figure.benchmark]["title"]
    return f"{TASKS[figure.benchmark]} ({data}): {METRIC_NAMES[figure.metric]}"


def how_it_ran(sweep: StoredSweep, task: str) -> str:
    done = sweep.transfers[task]
    return (
        f"{MODELS[task]} was fine-tuned for {count(done['steps'], 'step')} on "
        f"{count(done['train'], 'image')} and tested on {done['test']:,}"
        + ("; its plain AP is of the masks." if task == "instance" else ".")
    )


def tables(sweep: StoredSweep) -> list[Table]:
    return [table for task in sweep.transfers for table in of_task(sweep, task)] + gains(sweep)


def of_task(sweep: StoredSweep, task: str) -> list[Table]:
    figures = {METRIC_NAMES[f.metric]: f for f in sweep.scores.of_transfer if f.benchmark == task}
    note = how_it_ran(sweep, task)
    if any(row["benchmark"] == task and row["depth"] == "zero" for row in sweep.rows):
        note += " Encoders with a depth channel are fine-tuned with depth set to 0."
    title = f"{TASKS[task]}: {sweep.transfers[task]['title']}"
    return by_candidate(sweep, title, figures, note, sweep.references)


def gains(sweep: StoredSweep) -> list[Table]:
    """The gains in each task's main figure, against the baseline or else the search's best."""
    firsts = {figure.benchmark: figure for figure in reversed(sweep.scores.of_transfer)}
    found = {
        (label(sweep, figure), name, rival): gain
        for figure in reversed(firsts.values())
        for name in sweep.finalists
        if (rival := sweep.candidates[name]["versus"] or sweep.finalists[0]) != name
        if (gain := sweep.comparisons.gain(name, rival, figure))
    }
    rows = [[*names, difference(gain), verdict(gain)] for names, gain in found.items()]
    headings = ["Figure", "Trial", "Against", "Difference", "Verdict"]
    note = about_gains(sweep, found.values())
    return [Table("Differences after fine-tuning", headings, rows, note, 3)] if rows else []
