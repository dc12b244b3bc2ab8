"""Runs one stage of `make gpu-check`, and writes what it measured however it ends."""

import json
import signal
import sys
import time
import traceback
from importlib import import_module
from pathlib import Path
from typing import Any

from benchmarks.gpu_check.check import Check, Unfinished, simulated
from benchmarks.speed import figures


def main(stage: str, result: str, work: str, code: str, kit: str, **rest: Any) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    check, started = Check(Path(work), Path(kit), code, **rest), time.time()
    if check.rehearse:
        simulated()
    report = {"status": "passed", "code": code, "machine": check.bench.machine}
    print(report["machine"], "A rehearsal's figures mean nothing." * check.rehearse)
    try:
        import_module(f"benchmarks.gpu_check.{stage}").measure(check)
    except (KeyboardInterrupt, Unfinished):
        report["status"] = "unfinished"
    except Exception:
        traceback.print_exc()
        report |= {"status": "failed", "error": traceback.format_exc()}
    if any("warning" in each for each in figures.shown):
        report["status"] = "failed"
    report |= {"seconds": time.time() - started, "figures": figures.shown}
    Path(result).write_text(json.dumps(report, indent=1))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
