"""Dry-runs each study's space at full size, on imitations with the real data's number of images.

The cache should be a bucket, or a disk of several terabytes, since a plan that does not fit is
refused. Nothing but the files' hashes is written to it.

    python -m benchmarks.study_costs SCRATCH --cache s3://BUCKET/cache [SPACE ...]
"""

import argparse
import subprocess
import sys
import time
from functools import partial
from itertools import cycle
from pathlib import Path

from benchmarks.scale.data import CLASSES, THUMBNAIL, jpegs, kept, write_parquet
from sweep.space.loading import load_space, shipped_spaces

CLASS_COUNTS = {9469: 10, 126_689: 100}  # by the training images; all of ImageNet is in Parquet


def write_folders(folder: Path, train: int, test: int) -> None:
    classes, contents = CLASSES[: CLASS_COUNTS[train]], jpegs(THUMBNAIL, pictures=1000)
    for split, count in {"train": train, "val": test}.items():
        for name in classes:
            (folder / split / name).mkdir(parents=True)
        for number, name, content in zip(range(count), cycle(classes), contents):
            (folder / split / name / f"{name}_{number}.JPEG").write_bytes(content)


def imitation(scratch: Path, train: int, test: int) -> Path:
    if train in CLASS_COUNTS:
        return kept(scratch / str(train), partial(write_folders, train=train, test=test))
    return kept(scratch / str(train), partial(write_parquet, rows=train))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("spaces", nargs="*", default=[*shipped_spaces()])
    parser.add_argument("--cache", required=True)
    arguments = parser.parse_intermixed_args()
    for name in arguments.spaces:
        if not (table := load_space(name, {}).published):
            continue
        data, started = imitation(arguments.scratch, *table.images), time.monotonic()
        places = "--data", data, "--cache", arguments.cache, "--out", arguments.scratch / "out"
        command = [sys.executable, "sweep/run.py", name, *map(str, places), "--dry-run"]
        ended = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        print(f"== {name}: status {ended.returncode}, {time.monotonic() - started:.0f} s")
        print(ended.stdout, flush=True)


if __name__ == "__main__":
    main()
