"""The table of trials in the terminal: live while they run, and the outcome at the end."""

import json
import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.live import Live
from rich.table import Table
from rich.text import Text

from ssl_lib.caches.catalog import MAX_SELECTION
from ssl_lib.train.history import BEST
from sweep.planning.cost import standard_error
from sweep.planning.plan import Plan
from sweep.records.trials import RANKED, Record, ranked, ranked_groups, trial_folder
from sweep.report import final_tables, formats, search_tables, transfer_tables
from sweep.report.page import PAGE, Report
from sweep.terminal import console, count, note, say, show, show_params

STYLES = {"running": "cyan", "completed": "green", "diverged": "red", "failed": "red"}
MAX_ROWS = 24


class TrialTable:
    def __init__(self, plan: Plan, records: list[Record]) -> None:
        self.plan, self.metric, self.records = plan, plan.metric, records
        self._printed: dict[str, tuple[str, int]] = {}

    @contextmanager
    def live(self) -> Iterator[None]:
        if not console.is_terminal:
            yield
            return
        with Live(get_renderable=self.table, console=console, transient=True, refresh_per_second=1):
            yield

    def __call__(self, record: Record) -> None:
        """In a log, where a table cannot be redrawn, each event gets a line."""
        state = record.status, len(record.history)
        was_disturbed = (
            record.status == "interrupted" and record.reason
        )  # the table would not show it
        if (console.is_terminal and not was_disturbed) or self._printed.get(record.trial) == state:
            return
        if record.status == "pruned":
            event = f"{self.latest(record)}, pruned"
        elif record.status != "running":
            event = record.status + (f": {record.reason}" if record.reason else "")
        elif self._printed.get(record.trial, ("",))[0] != "running" or not record.history:
            event = "resumed" if record.history else "started"
            event = f"{event} {show_params(record.effective_params)}".strip()
        else:
            event = self.latest(record)
        self._printed[record.trial] = state
        say(f"Trial {record.trial}", event, "")

    def latest(self, record: Record) -> str:
        row, name = record.history[-1], self.metric.name
        return f"epoch {row['epoch']}: {name} {self.metric.show(row[name])}"

    def table(self) -> Table:
        """The running trials, then the rest from the best down."""
        records = list(self.records)
        running = [record for record in records if record.status == "running"]
        others = [record for record in records if record.status not in ("running", *RANKED)]
        rows = running + ranked(records, self.metric) + others
        room = max(3, min(MAX_ROWS, console.height - 8))

        tally = Counter(record.status for record in records)
        cap = self.plan.space.run_cap
        caption = f"{len(records)}{f' of {cap}' if cap else ''} trials: "
        caption += ", ".join(f"{number} {status}" for status, number in sorted(tally.items()))
        table = Table(box=box.SIMPLE_HEAD, caption=Text(caption, "dim"), caption_justify="left")
        table.add_column("trial")
        table.add_column("status")
        for heading in (*self.plan.space.parameters, "epoch", self.metric.name, "images/s", "time"):
            table.add_column(heading, justify="right", overflow="fold")
        for record in rows[:room]:
            rate = record.history[-1]["images_per_second"] if record.history else None
            minutes, seconds = divmod(round(record.seconds), 60)
            table.add_row(
                record.trial,
                Text(record.status, STYLES.get(record.status, "dim")),
                *(Text(show(value)) for value in record.effective_params.values()),
                f"{record.epochs}/{record.settings['train.epochs']}",
                self.metric.show(record.value(self.metric)),
                f"{rate:,.0f}" if rate else "",
                f"{minutes // 60}:{minutes % 60:02}:{seconds:02}",
            )
        return table

    def conclude(self, selection: int, report: Report) -> None:
        out, metric, stored = self.plan.out, self.metric, report.sweep
        console.print(self.table())
        others = [name for name in stored.finalists if not stored.best or name != stored.best.trial]
        finalists = final_tables.finalists(stored)[:1] if others else []
        front, transfers = search_tables.front(stored), transfer_tables.tables(stored)
        for table in (*front, *finalists, *report.headline, *transfers):
            console.print(Text(f"\n{table.title}", "bold"), for_terminal(table))
        for record in [record for record in self.records if record.reason][:5]:
            say(f"Trial {record.trial}", f"{record.status}: {record.reason}", "red")
        if any(record.is_retryable for record in self.records):
            note("Once the cause is mended, the same command tries the failed trials again.")
        if compared := self.plan.space.compared:
            for best, *_ in ranked_groups(self.records, metric, compared)[:MAX_ROWS]:
                figure = f"trial {best.trial}, {metric.name} {metric.show(best.value(metric))}"
                say("Best of", f"{show_params(best.group(compared))}: {figure}")
        for best in ranked(self.records, metric)[:1]:
            images = min(selection, MAX_SELECTION)
            figure = f"{metric.name} {metric.show(best.value(metric))}"
            figure += (
                f" at epoch {best.best(metric)['epoch']}, on {count(images, 'selection image')}"
            )
            if metric.is_accuracy:
                figure += f" (standard error up to {100 * standard_error(images):.1f} points)"
            if synthesizer := best.settings.get("views.synthesizer"):
                figure += f", with {synthesizer} views"
            if best.start_size < 1:
                figure += f", with progressive resolution from {best.start_size:.0%}"
            say("Best", f"trial {best.trial}: {figure}", "bold green")
            if params := best.shown_params:
                say(
                    "Settings",
                    " ".join(
                        f"--set {shlex.quote(f'{k}={json.dumps(v)}')}" for k, v in params.items()
                    ),
                )
            say("Encoder", trial_folder(out, best.trial).path_of(BEST))
        if stored.best and stored.best.trial in stored.evaluated:
            for number, finding in enumerate(report.answer.findings):
                say("" if number else "Answer", finding, "bold green")
            for caution in report.answer.cautions:
                note(caution)
        final = "final.parquet, " if stored.evaluated else ""
        say("Files", f"{out} (summary.json, results.csv, history.parquet, {final}optuna.db)")
        say("Report", out.path_of(PAGE), "bold green")


def for_terminal(table: formats.Table) -> Table:
    shown = Table(box=box.SIMPLE_HEAD, caption=Text(table.note, "dim"), caption_justify="left")
    for number, heading in enumerate(table.headings):
        side: Any = "left" if number < table.text_columns else "right"
        shown.add_column(Text(heading), justify=side, overflow="fold")
    for row in table.rows[:MAX_ROWS]:
        shown.add_row(*map(Text, row))
    return shown
