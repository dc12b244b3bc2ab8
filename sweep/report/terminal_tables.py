"""A report's table in the terminal. One that is too wide continues below, so nothing is cut."""

from collections.abc import Iterator
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from ssl_lib.errors import printable
from sweep.report import formats
from sweep.report.trial_table import GAP, MAX_ROWS
from sweep.terminal import console


def print_table(table: formats.Table) -> None:
    console.print(Text(f"\n{printable(table.title)}", "bold"))
    rows = [[*map(printable, row)] for row in table.rows[:MAX_ROWS]]
    headings = [*map(printable, table.headings)]
    widths = [
        least_width(heading, cells, number < table.text_columns)
        for number, (heading, *cells) in enumerate(zip(headings, *rows, strict=True))
    ]
    for columns in side_by_side(widths):
        shown = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for number in columns:
            side: Any = "left" if number < table.text_columns else "right"
            shown.add_column(
                Text(headings[number]), justify=side, overflow="fold", width=widths[number]
            )
        for row in rows:
            if any(row[number] for number in columns[1:]) or not any(row[1:]):
                shown.add_row(*(Text(row[number]) for number in columns))
        console.print(shown)
        console.print()
    if table.note:
        console.print(Text(printable(table.note), "dim"))


def least_width(heading: str, cells: list[str], is_text: bool) -> int:
    """A heading may wrap between its words, and long text anywhere. A figure never does."""
    width = max(map(cell_len, [*heading.split(), *cells]), default=0)
    return min(width, console.width * 2 // 5) if is_text else width


def side_by_side(widths: list[int]) -> Iterator[list[int]]:
    """As many columns as fit, each time after the first, which names the rows."""
    columns = [0]
    for number, width in enumerate(widths[1:], start=1):
        if len(columns) > 1 and sum(widths[x] + GAP for x in columns) + width > console.width:
            yield columns
            columns = [0]
        columns.append(number)
    yield columns
