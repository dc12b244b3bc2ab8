"""Each target for planning at scale beside what this machine does. docs/speed.md has the method.

python -m benchmarks.scale [PART ...] [--out FOLDER] [--rounds N] [--fraction F]
"""

import argparse
import os
from pathlib import Path

from benchmarks.scale.parts import PARTS, Bench


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--out", type=Path, default=Path("runs/bench/scale"), help="keeps the data")
    parser.add_argument("--rounds", type=int, default=3, help="repeats of all parts but parquet")
    parser.add_argument("--fraction", type=float, default=1, help="of each data set's full size")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"{min(unknown)} is not a part. Allowed: {', '.join(PARTS)}.")
    if options.rounds < 1 or options.fraction < 0.01:
        parser.error("--rounds is at least 1, and --fraction at least 0.01.")

    os.environ |= {"WANDB_MODE": "offline", "RAY_ADDRESS": "local"}
    options.out.mkdir(parents=True, exist_ok=True)
    bench = Bench(options.out.resolve(), options.rounds, options.fraction)
    print(f"{os.cpu_count()} cores. Each figure is a median, with its least and greatest value.")
    for part in options.parts or PARTS:
        PARTS[part](bench)


if __name__ == "__main__":
    main()
