"""What an installation consists of."""

import email
import os
import tomllib
import zipfile
from importlib import metadata

from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.samples import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def closure(requirements):
    """The names of these packages and of all that they require, by the installed metadata."""
    seen, waiting = set(), [*map(Requirement, requirements)]
    while waiting:
        package = waiting.pop()
        for extra in {"", *package.extras}:
            if (key := (canonicalize_name(package.name), extra)) not in seen:
                seen.add(key)
                needs = map(Requirement, metadata.requires(package.name) or ())
                waiting += [x for x in needs if not x.marker or x.marker.evaluate({"extra": extra})]
    return {name for name, _ in seen}


def test_nothing_requires_the_typing_backport_and_only_an_extra_has_transfers_library():
    plain = closure(PROJECT["dependencies"])
    extras = {name: closure(each) for name, each in PROJECT["optional-dependencies"].items()}
    assert "numba" in plain and "typing" not in plain.union(*extras.values())
    assert extras["transfer"] - plain == {"faster-coco-eval"} and extras["transfer"] < extras["dev"]


def test_the_wheel_has_the_licence_and_the_slurm_script(tmp_path):
    (path,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(path) as wheel:
        files = {os.path.basename(name): wheel.read(name) for name in wheel.namelist()}
        assert any(name.endswith(".data/scripts/ssl-sweep.sbatch") for name in wheel.namelist())
    assert email.message_from_bytes(files["METADATA"])["License-Expression"] == "Apache-2.0"
    assert b"Version 2.0, January 2004" in files["LICENSE"]
