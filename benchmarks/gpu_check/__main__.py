"""`make gpu-check`: proves the GPU path in ten minutes, with no network and no Ray.

python -m benchmarks.gpu_check [STAGE ...] [--minutes N] [--rehearse]

Each stage runs in a process of its own, and leaves STAGE.json and STAGE.log. With no stage named,
it runs those that have not yet passed on this code. This file needs only the standard library,
since the host may lack what the kit brings.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import threading
import time
import zipfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
STAGES = ("tests", "steps", "packed", "actors", "online", "recipe")  # in order of value
LEAST_SECONDS, TO_STOP = 20, 10  # worth starting a stage for; for one to end when told to
FIRST_TRY = 0.4  # the share of the time that one may take, so that a slow one starves no other
FAILED, UNFINISHED = 1, 3  # exit statuses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", help=f"of {', '.join(STAGES)}")
    parser.add_argument("--kit", type=Path, default=ROOT / "gpu-kit", help="from `make gpu-kit`")
    parser.add_argument("--out", type=Path, help="default: runs/gpu-check or runs/gpu-rehearsal")
    parser.add_argument("--minutes", type=float, default=9.5, help="end within this long")
    parser.add_argument("--rehearse", action="store_true", help="tiny, on the simulated GPU")
    options = parser.parse_args()
    if unknown := set(options.stages) - set(STAGES):
        parser.error(f"{min(unknown)} is not a stage. Allowed: {', '.join(STAGES)}.")
    deadline = time.time() + 60 * options.minutes - TO_STOP
    name = "gpu-rehearsal" if options.rehearse else "gpu-check"
    out = (options.out or ROOT / "runs" / name).absolute()
    work = out / "work"
    work.mkdir(parents=True, exist_ok=True)
    environment = environment_with(options.kit, work)
    if problem := why_not_ready(environment, options.rehearse):
        parser.error(problem)

    code = digest_of_code() + "-rehearsed" * options.rehearse
    asked = [name for name in STAGES if name in options.stages]
    before = {name: result_of(out, name, code)["status"] for name in STAGES}
    left = [name for name in STAGES if before[name] != "passed"]
    for stage in asked or sorted(left, key=lambda name: before[name] != "not run"):
        if time.time() + LEAST_SECONDS < deadline:
            result = out / f"{stage}.json"
            result.unlink(missing_ok=True)
            given = {"stage": stage, "result": str(result), "work": str(work), "code": code}
            given |= {"kit": str(options.kit.absolute()), "rehearse": options.rehearse}
            is_limited = before[stage] == "not run" and not asked and stage != STAGES[-1]
            limit = time.time() + 60 * options.minutes * FIRST_TRY if is_limited else deadline
            run(given | {"deadline": min(limit, deadline)}, environment)

    statuses = {stage: result_of(out, stage, code)["status"] for stage in asked or STAGES}
    print()
    for stage, status in statuses.items():
        figures = [] if options.rehearse else result_of(out, stage, code).get("figures", [])
        missed = [each["name"] for each in figures if "MISSED" in each.get("target", "")]
        print(f"{stage:<8} {status}" + f"; missed its target: {', '.join(missed)}" * bool(missed))
    print(f"The figures are in {out}.")
    if "failed" in statuses.values():
        sys.exit(FAILED)
    if set(statuses.values()) != {"passed"}:
        print("Time ran out. The same command carries on.")
        sys.exit(UNFINISHED)


def environment_with(kit: Path, work: Path) -> dict[str, str]:
    """The kit's wheels are unpacked, and not installed, as the host's Python may be read-only."""
    paths = [ROOT]
    for wheel in sorted(kit.glob("wheels/*.whl")):
        if not (unpacked := work / "wheels" / wheel.stem).exists():
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(partial := unpacked.with_name("partial"))
            partial.rename(unpacked)
        paths.append(unpacked)
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "PYTHONUNBUFFERED": "1"}
    return os.environ | offline | {"PYTHONPATH": os.pathsep.join(map(str, paths))}


def why_not_ready(environment: dict[str, str], rehearse: bool) -> str | None:
    script = (
        "import ssl_lib.device.precision as p; p.check_driver(); print(p.default_device().type)"
    )
    probe = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    if probe.returncode:
        error = probe.stderr.strip().splitlines()[-1]
        is_import = error.startswith(("ModuleNotFoundError", "ImportError"))
        return error + f". `make gpu-kit` gathers wheels for {sys.executable} to use." * is_import
    if probe.stdout.strip() != "cuda" and not rehearse:
        return "torch finds no GPU. --rehearse goes through the stages without one."
    return None


def run(given: dict[str, Any], environment: dict[str, str]) -> None:
    result = Path(given["result"])
    command = [sys.executable, "-m", "benchmarks.gpu_check.stage", json.dumps(given)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    print(f"\n== {given['stage']}", flush=True)
    with (
        result.with_suffix(".log").open("w") as log,
        subprocess.Popen(command, cwd=ROOT, env=environment, **pipes) as process,
    ):
        alarm = threading.Timer(given["deadline"] - time.time(), process.terminate)
        alarm.start()
        try:
            for line in process.stdout:
                print(line, end="", flush=True)
                print(line, end="", flush=True, file=log)
        finally:
            alarm.cancel()
    if not result.exists():
        status = "unfinished" if time.time() > given["deadline"] else "failed"
        error = f"Its process ended with status {process.returncode}."
        result.write_text(json.dumps({"status": status, "code": given["code"], "error": error}))


def result_of(out: Path, stage: str, code: str) -> dict[str, Any]:
    path = out / f"{stage}.json"
    result = json.loads(path.read_text()) if path.exists() else {}
    return result if result.get("code") == code else {"status": "not run"}


def digest_of_code() -> str:
    folders = "ssl_lib", "sweep", "benchmarks", "tests"
    files = sorted(file for folder in folders for file in (ROOT / folder).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


if __name__ == "__main__":
    main()
