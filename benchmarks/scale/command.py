"""Runs `ssl-sweep run SPACE --dry-run` in a process of its own, and measures the whole of it."""

import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

COMMAND = "from sweep.cli import app; app()"  # what the `ssl-sweep` script does
IMPORTED = re.compile(r"import time: +(\d+) \|")  # a module's own microseconds


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    import_seconds: float
    longest_silence: float  # seconds without a line of output
    peak_bytes: int  # resident


def dry_run(space: Path, data: Path, cache: Path) -> Usage:
    places = "--data", data, "--cache", cache, "--out", cache.with_name("out")
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-c",
        COMMAND,
        "run",
        space,
        *places,
        "--dry-run",
    ]
    with tempfile.TemporaryFile("w+") as errors:
        times = [time.perf_counter()]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as process:
            times += [time.perf_counter() for _ in process.stdout or ()]
            _, status, usage = os.wait4(process.pid, 0)
        times.append(time.perf_counter())
        errors.seek(0)
        log = errors.read()
    if status:
        raise ChildProcessError(re.sub(r"import time:.*\n", "", log))
    return Usage(
        seconds=times[-1] - times[0],
        cpu_seconds=usage.ru_utime + usage.ru_stime,
        import_seconds=sum(map(int, IMPORTED.findall(log))) / 1e6,
        longest_silence=max(after - before for before, after in pairwise(times)),
        peak_bytes=usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024),
    )
