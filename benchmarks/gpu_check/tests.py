"""The tests that are marked `gpu`."""

import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

from benchmarks.gpu_check.check import Check
from benchmarks.speed.bench import CORES
from benchmarks.speed.figures import show, warn

TESTS = Path(__file__).parents[2] / "tests"
# The other files are not even collected, as some import Ray.
HAS_GPU_TESTS = re.compile(r"mark\.gpu|def test_\w+\([^)]*\bdevice\b")


def measure(check: Check) -> None:
    files = [x for x in sorted(TESTS.rglob("test_*.py")) if HAS_GPU_TESTS.search(x.read_text())]
    report = check.work / "tests.xml"
    report.unlink(missing_ok=True)
    command = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "--tb=short", *files]
    command += ["-n", str(min(CORES, 12)), "--dist", "load", "--junitxml", report]
    ended = subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": "1"})

    cases = list(ElementTree.parse(report).iter("testcase"))
    bad = [case for case in cases if {each.tag for each in case} & {"failure", "error"}]
    skipped = [case for case in cases if case.find("skipped") is not None]
    show("passed", [len(cases) - len(bad) - len(skipped)], "{:.0f}")
    show("skipped", [len(skipped)], "{:.0f}")
    for case in bad:
        warn(f"{case.get('name')}: {case[0].get('message', '')[:300]}")
    ended.check_returncode()
