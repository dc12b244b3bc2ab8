"""A grid's short cut gives what resolving each of its points would."""

from itertools import product

import pytest

from ssl_lib import InputError
from ssl_lib.config.keys import declared_keys
from sweep.space.loading import space_of_mapping
from sweep.space.space import identity
from tests.support.counting import calls_of


def grid_space(axes, **config):
    parameters = {name: {"values": values} for name, values in axes.items()}
    return space_of_mapping(
        {"method": "grid", "parameters": parameters, "config": config}, {}, False
    )


def point_by_point(space):
    grid = {}
    for values in product(*(each.values for each in space.parameters.values())):
        params = dict(zip(space.parameters, values, strict=True))
        grid.setdefault(identity(space.config(params)), params)
    return [*grid.items()]


@pytest.mark.parametrize(
    "axes",
    [
        {
            "depth.dropout": [0, 0.5],
            "depth.channel": [True, False],
            "augment.extra": ["none", "cutout", "mixup"],
            "augment.mix_prob": [0.5, 1],
        },
        {
            "ssl.method": ["byol", "moco"],
            "train.batch_size": [8, 16],
            "ssl.options.queue_size": [64, 128],
            "data.bands": [[1, 2, 3], [3, 2, 1]],
        },
        {
            "views.mode": ["none", "online", "cached"],
            "views.xy": [0.1, 0.2],
            "views.count": [1, 2],
            "train.optimizer": ["sgd", "adamw"],
            "train.momentum": [0, 0.9],
        },
    ],
    ids=["conditions", "options", "views"],
)
def test_a_grid_has_each_distinct_trial_once(axes):
    space = grid_space(axes)
    assert [*space.grid.items()] == point_by_point(space)


def test_nothing_follows_from_a_setting_that_does_not_lead():
    """It fails if `resolve` comes to derive one setting from another that `LEADING` lacks."""
    tried = 0
    for name, key in declared_keys().items():
        numbers = {bool: [False, True], int: [1, 32, 256], float: [0.125, 0.25]}
        try:
            space = grid_space({name: [*(key.choices or numbers.get(key.kind, ()))]})
        except InputError:  # these values do not suit it
            continue
        assert [*space.grid.items()] == point_by_point(space), name
        tried += 1
    assert tried > 50


def test_a_large_grid_resolves_few_configs(monkeypatch):
    tenths = [n / 10 for n in range(1, 11)]
    space = grid_space(dict.fromkeys(["train.lr", "augment.blur_prob"], tenths))
    resolved = calls_of(monkeypatch, "sweep.space.space.resolve")
    assert space.run_cap == len(space.within({}).grid) == 100 and len(resolved) == 1


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ({"train.batch_size": [8, 16, 512]}, "queue_size .256. is below"),
        ({"data.test_fraction": [0.1, 0.2, 0.9]}, "leaves nothing to train on"),
    ],
)
def test_a_point_that_is_no_corner_is_still_checked(axes, message, monkeypatch):
    monkeypatch.setattr("sweep.space.space.Space._corners", lambda _: iter([{}]))
    space = grid_space(axes, ssl={"method": "moco", "options": {"queue_size": 256}})
    with pytest.raises(InputError, match=message):
        space.check_searchable()
