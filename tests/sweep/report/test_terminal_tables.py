"""Tables in a narrow terminal."""

import pytest

from ssl_lib.registry import METRICS
from sweep.records.trials import Record
from sweep.report.formats import Table
from sweep.report.terminal_tables import print_table
from sweep.report.trial_table import TrialTable
from sweep.space.loading import load_space
from sweep.terminal import console
from tests.support.samples import ROOT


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


@pytest.mark.parametrize("name", ["dropout", "full", "adapt"])
def test_the_trials_fit_80_columns_with_every_name_whole(name, monkeypatch):
    monkeypatch.setattr(console, "_width", 80)
    space = load_space(ROOT / f"search_spaces/{name}.yaml", {})
    params = {k: (each.values or [0.123456])[0] for k, each in space.parameters.items()}
    history = [{"epoch": 100, "knn_top1": 0.875, "images_per_second": 1234.5}]
    record = Record("0001", params, params | {"train.epochs": 800}, 0, "completed", history=history)
    with console.capture() as captured:
        console.print(TrialTable(space, METRICS["knn_top1"], [record]).table())
    text = captured.get()
    assert max(map(len, text.splitlines())) <= 80
    assert all(word in text for word in (*params, "0001", "completed", "0/800", "87.5"))


def test_a_row_is_left_out_of_a_part_in_which_it_has_no_cell(monkeypatch):
    monkeypatch.setattr(console, "_width", 30)
    rows = [["kNN", "70.8 ± 23.1", "cannot tell apart"], ["Seeds", "3", ""]]
    with console.capture() as captured:
        print_table(Table("Against the baseline", ["", "Trial 0001", "Verdict"], rows))
    assert (captured.get().count("kNN"), captured.get().count("Seeds")) == (2, 1)
