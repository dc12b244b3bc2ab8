"""A sweep whose nodes do not come says why, and gives up."""

import json
import subprocess
import sys

import pytest

from sweep.cluster.autoscaler import Demand
from tests.support.cloud import WORKER, head_in_a_cloud
from tests.support.samples import TINY, as_options, finish, invoke, launch, write

SETTINGS = TINY | {"data.source": "scenes", "data.limit": 16, "eval.finalists": 0}


@pytest.mark.parametrize(
    ("resources", "processes", "fits"),
    [
        ({"CPU": 4, "GPU": 1}, 1, True),
        ({"CPU": 4, "GPU": 1}, 2, False),
        ({"CPU": 1, "GPU": 0.25}, 4, True),
        ({"CPU": 9}, 1, False),
        ({"CPU": 0}, 3, True),
    ],
)
def test_a_busy_cluster_is_told_from_one_that_lacks_nodes(resources, processes, fits):
    assert Demand(resources, processes).fits([{"CPU": 2}, {"CPU": 8, "GPU": 1}]) == fits


@pytest.mark.parametrize(
    ("has_quota", "minutes", "causes"),
    [
        pytest.param(
            False,
            0.15,
            ["gpu node: MaxSpotInstanceCountExceeded: Max spot", "Service Quotas"],
            marks=pytest.mark.slow,
            id="no quota",
        ),
        pytest.param(
            True,
            0.6,
            [f"set-up has failed on {WORKER}", "Python: 3.11.99", "down to the patch"],
            marks=pytest.mark.drill,
            id="another Python",
        ),
    ],
)
def test_it_says_why_no_node_comes_and_gives_up(has_quota, minutes, causes, tmp_path):
    space = write(tmp_path / "space.yaml", b"parameters: {train.lr: {values: [0.1, 0.2]}}")
    places = "--cache", tmp_path / "cache", "--out", tmp_path / "out"
    options = as_options(SETTINGS | {"resources.wait_minutes": minutes})
    with head_in_a_cloud(has_quota) as environment:
        output = finish(launch(space, *places, *options, env=environment), status=1)
        if has_quota:
            doctor = [sys.executable, "-c", "from sweep.cli import app; app()", "doctor", *places]
            found = subprocess.run(doctor, env=environment, capture_output=True, text=True)
            assert found.returncode == 1 and all(x in found.stdout for x in causes), found.stdout

    assert f"Waiting    up to {minutes} min (resources.wait_minutes) for nodes with 1 CPU" in output
    error = output.partition(f"Error: The sweep has waited {minutes} min")[2]
    assert all(cause in error for cause in causes), output
    status = json.loads(invoke("status", tmp_path / "out", "--json").output)
    assert status["state"] == "failed" and causes[0] in status["error"]
