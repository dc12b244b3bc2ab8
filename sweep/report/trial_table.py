"""The table of trials in the terminal, which is redrawn while they run."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.live import Live
from rich.table import Table
from rich.text import Text

from ssl_lib.evaluate.metrics.base import Metric
from sweep.records.ranking import ranked
from sweep.records.trials import RANKED, Record
from sweep.space.space import Space
from sweep.terminal import console, say, show, show_params

STYLES = {"running": "cyan", "completed": "green", "diverged": "red", "failed": "red"}
MAX_ROWS, GAP = 24, 2


class TrialTable:
    def __init__(self, space: Space, metric: Metric, records: list[Record]) -> None:
        self.space, self.metric, self.records = space, metric, records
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
        # The table would not show why a trial was interrupted.
        was_disturbed = record.status == "interrupted" and record.reason
        if (console.is_terminal and not was_disturbed) or self._printed.get(record.trial) == state:
            return
        if record.status == "pruned":
            event = f"{self.latest(record)}, {'paused' if record.is_paused else 'pruned'}"
        elif record.status != "running":
            event = record.status + (f": {record.reason}" if record.reason else "")
        elif self._printed.get(record.trial, ("",))[0] != "running" or not record.history:
            event = "resumed" if record.history else "started"
            event = "promoted" if self._printed.get(record.trial, ("",))[0] == "pruned" else event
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
        cap = self.space.run_cap
        caption = f"{len(records)}{f' of {cap}' if cap else ''} trials: "
        caption += ", ".join(f"{number} {status}" for status, number in sorted(tally.items()))
        return self._fitted(rows[:room], Text(caption, "dim"))

    def _fitted(self, records: list[Record], caption: Text) -> Table:
        """If a column for each parameter would not fit, they share one, and the speed goes."""
        names = [*self.space.parameters]
        headings = ["trial", "status", *names, "epoch", self.metric.name, "images/s", "time"]
        rows = [*map(self._cells, records)]
        widths = (max(map(cell_len, column)) + GAP for column in zip(headings, *rows, strict=True))
        if is_narrow := sum(widths) > console.width:
            headings = ["trial", "status", "settings", "epoch", self.metric.name]
            settings = (show_params(record.shown_params) for record in records)
            rows = [[*row[:2], x, *row[-4:-2]] for row, x in zip(rows, settings, strict=True)]

        table = Table(box=box.SIMPLE_HEAD, caption=caption, caption_justify="left")
        table.show_edge, table.pad_edge, table.collapse_padding = False, False, True
        for place, heading in enumerate(headings):
            wraps = is_narrow and heading == "settings"
            side: Any = "left" if place < 2 or wraps else "right"
            table.add_column(heading, justify=side, overflow="fold", no_wrap=not wraps)
        for trial, status, *cells in rows:
            table.add_row(trial, Text(status, STYLES.get(status, "dim")), *map(Text, cells))
        return table

    def _cells(self, record: Record) -> list[str]:
        rate = record.history[-1]["images_per_second"] if record.history else None
        minutes, seconds = divmod(round(record.seconds), 60)
        return [
            *(record.trial, record.status, *map(show, record.effective_params.values())),
            f"{record.epochs}/{record.settings['train.epochs']}",
            self.metric.show(record.value(self.metric)),
            f"{rate:,.0f}" if rate else "",
            f"{minutes // 60}:{minutes % 60:02}:{seconds:02}",
        ]
