"""The chart of accuracy against time."""

from types import SimpleNamespace

import pytest

from sweep.final.intervals import Estimate
from sweep.final.scores import Figure
from sweep.report import references


def test_its_axis_ends_where_the_error_bars_do():
    sweep = SimpleNamespace(
        **{"headline": Figure(), "records": [], "finalists": [], "decision": {}},
        references={"reference:net": {}},
        encoders={"reference:net": {"milliseconds": 1.0}},
        comparisons=SimpleNamespace(on_selection=lambda name: 0.5, baseline=None),
        scores=SimpleNamespace(of=lambda name, figure: Estimate(0.5, -0.4, 1.4)),
        **dict.fromkeys(("heading_of", "title_of", "label"), str),
    )
    (chart,) = references.accuracy_against_time(sweep)
    margin = references.MARGIN
    assert chart.figure["layout"]["yaxis"]["range"] == pytest.approx([-margin, 1 + margin])
