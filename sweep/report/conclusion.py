"""What the terminal says when a sweep has ended."""

import json
import shlex

from ssl_lib.caches.catalog import MAX_SELECTION
from ssl_lib.evaluate.metrics.base import standard_error
from ssl_lib.train.history import BEST
from sweep.records.ranking import ranked, ranked_groups
from sweep.records.trials import trial_folder
from sweep.report import final_tables, search_tables, transfer_tables
from sweep.report.answer import command_line
from sweep.report.page import PAGE, Report
from sweep.report.published import published_tables
from sweep.report.stored import StoredSweep
from sweep.report.terminal_tables import print_table
from sweep.report.trial_table import MAX_ROWS
from sweep.terminal import count, note, say, show_params


def print_losses(stored: StoredSweep) -> None:
    for text in stored.losses:
        say("Lost", text, "bold red")


def print_conclusion(report: Report) -> None:
    stored = report.sweep
    out, metric, records = stored.out, stored.metric, stored.records
    others = [name for name in stored.finalists if not stored.best or name != stored.best.trial]
    finalists = final_tables.finalists(stored)[:1] if others else []
    front, transfers = search_tables.front(stored), transfer_tables.tables(stored)
    for table in (*front, *finalists, *report.headline, *transfers, *published_tables(stored)):
        print_table(table)
    for record in [record for record in records if record.reason][:5]:
        say(f"Trial {record.trial}", f"{record.status}: {record.reason}", "red")
    if any(record.is_retryable for record in records):
        note("Once the cause is mended, the same command tries the failed trials again.")
    if compared := stored.compared:
        for best, *_ in ranked_groups(records, metric, compared)[:MAX_ROWS]:
            figure = f"trial {best.trial}, {metric.name} {metric.show(best.value(metric))}"
            say("Best of", f"{show_params(best.group(compared))}: {figure}")
    for best in ranked(records, metric)[:1]:
        images = min(stored.data["selection"], MAX_SELECTION)
        figure = f"{metric.name} {metric.show(best.value(metric))}"
        figure += f" at epoch {best.best(metric)['epoch']}, on {count(images, 'selection image')}"
        if metric.is_accuracy:
            figure += f" (standard error up to {100 * standard_error(images):.1f} points)"
        if synthesizer := best.settings.get("views.synthesizer"):
            figure += f", with {synthesizer} views"
        if best.start_size < 1:
            figure += f", with progressive resolution from {best.start_size:.0%}"
        say("Search", f"trial {best.trial} leads: {figure}")
        if params := best.shown_params:
            say(
                "Settings",
                " ".join(f"--set {shlex.quote(f'{k}={json.dumps(v)}')}" for k, v in params.items()),
            )
        say("Encoder", trial_folder(out, best.trial).path_of(BEST))
    say("Answer", report.answer.headline, "bold green")
    for finding in report.answer.findings:
        say("", finding)
    print_losses(stored)
    for caution in report.answer.cautions if stored.comparisons.subject else ():
        if caution not in stored.losses:
            note(caution)
    if stored.decision.get("versus"):
        say("Export", f"{command_line(stored, 'export', out.path, {})} --to DIR")
    final = "final.parquet, " * bool(stored.evaluated)
    final += "predictions.parquet, " * bool(stored.references)
    files = f"results.csv, history.parquet, {final}optuna.db"
    files = "final.parquet, predictions.parquet" if stored.is_comparison else files
    say("Files", f"{out} (summary.json, {files})")
    say("Report", out.path_of(PAGE), "bold green")
