"""Tables in a narrow terminal."""

import pytest

from sweep.report.formats import Table
from sweep.report.terminal_tables import print_table
from sweep.terminal import console


@pytest.mark.parametrize("width", [50, 80, 200])
def test_no_figure_is_cut_or_wrapped(width, monkeypatch):
    monkeypatch.setattr(console, "_width", width)
    figures = [[f"{row}{column}.5 ± 1{column}.{row}" for column in range(9)] for row in (1, 2)]
    names = "facebook/dinov2-small:112px", "a/very-long-name-" * 5
    rows = [[name, *own] for name, own in zip(names, figures, strict=True)]
    with console.capture() as captured:
        print_table(Table("Encoders", ["Encoder", *["Linear balanced"] * 9], rows, "word " * 50))
    text = captured.get()
    assert max(map(len, text.splitlines())) <= width and "…" not in text
    assert all(text.count(figure) == 1 for own in figures for figure in own)
    assert text.count("word") == 50 and text.count("balanced") == 9
