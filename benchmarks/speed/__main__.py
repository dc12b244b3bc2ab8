"""`make bench`: each speed target beside what this machine does. docs/speed.md has the method.

python -m benchmarks.speed [PART ...] [--data PHOTOS --maps MAPS] [--rounds N]
"""

import argparse
import os
import traceback
from importlib import import_module
from pathlib import Path

from benchmarks.speed.bench import Bench

PARTS = ("training", "costs", "images", "distill", "streaming", "peer", "slots", "trials", "depth")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; the first 5 need no Ray")
    parser.add_argument("--data", type=Path, help="JPEGs in train/ and val/; default: drawn scenes")
    parser.add_argument("--maps", type=Path, help="their depth maps")
    parser.add_argument("--out", type=Path, default=Path("runs/bench"))
    parser.add_argument("--rounds", type=int, default=5, help="repeats of each measurement")
    parser.add_argument(
        "--size", type=int, choices=(64, 128), help="training and streaming: this one"
    )
    options = vars(parser.parse_args())
    parts = options.pop("parts") or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"{min(unknown)} is not a part. Allowed: {', '.join(PARTS)}.")
    if options["rounds"] < 1:
        parser.error("--rounds is at least 1.")
    if options["data"] and "costs" in parts and not options["maps"]:
        parser.error("costs needs --maps with --data.")

    os.environ |= {"WANDB_MODE": "offline", "RAY_ADDRESS": "local"}
    os.environ.pop("SSL_SWEEP_STORAGE", None)
    bench = Bench(**options)
    print(bench.machine, "Each figure is a median, with its least and greatest value.", sep="\n")
    failed = []
    for part in parts:
        try:  # imported late, as a GPU's machine may have no Ray
            import_module(f"benchmarks.speed.{part}").measure(bench)
        except Exception:
            traceback.print_exc()
            failed.append(part)
    if failed:
        raise SystemExit(f"Not measured, for the errors above: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
