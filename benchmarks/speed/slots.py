"""How soon a sweep starts training, and how much of its slots' time is then inside trials."""

import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from benchmarks.speed.bench import Bench
from benchmarks.speed.figures import heading, show
from ssl_lib.io.storage import Folder
from sweep.cluster.resources import choose_slots, this_machine
from sweep.records.trials import Record, load_records
from sweep.space.strategy import Resources

GRID = Path(__file__).with_name("grid.yaml")
TRIALS, SECONDS, PILOT_EPOCHS = 16, 60, (2, 10)


@dataclass(frozen=True)
class Timed:
    first_step: float  # seconds from the command
    whole: float
    records: list[Record]


def measure(bench: Bench) -> None:
    heading(f"A sweep of {TRIALS} one-minute trials")
    slots = choose_slots(Resources(), [this_machine()], TRIALS).count
    with tempfile.TemporaryDirectory() as out:
        subprocess.run(command("cache", bench, out), check=True, stdout=subprocess.DEVNULL)
    pilots = [timed(bench, slots, epochs) for epochs in PILOT_EPOCHS]
    short, long = (mean(record.seconds for record in each.records) for each in pilots)
    an_epoch = max(long - short, long / 20) / (PILOT_EPOCHS[1] - PILOT_EPOCHS[0])  # without set-up
    sweep = timed(bench, TRIALS, max(1, round(PILOT_EPOCHS[0] + (SECONDS - short) / an_epoch)))

    seconds = [record.seconds for record in sweep.records]
    starts = [each.first_step for each in (*pilots, sweep)]
    show("from the command to the first step", starts, "{:.1f} s", most=15)
    show(f"a trial, {slots} at a time", seconds, "{:.0f} s")
    share = mean(seconds) * TRIALS / (slots * sweep.whole)
    show("inside trials, from the command to its end", [share], "{:.1%}", least=0.9)


def command(
    verb: str, bench: Bench, out: str | Path, *settings: str, space: Path = GRID
) -> list[str]:
    program = str(Path(sys.executable).with_name("ssl-sweep"))
    options = [word for each in settings for word in ("--set", each)]
    return [program, verb, str(space), "--cache", str(bench.cache), "--out", str(out), *options]


def timed(bench: Bench, trials: int, epochs: int) -> Timed:
    """A trial's record names its device just before its first step."""
    with tempfile.TemporaryDirectory() as out:
        words = command("run", bench, out, f"run_cap={trials}", f"train.epochs={epochs}")
        started = time.monotonic()
        with subprocess.Popen(words, stdout=subprocess.DEVNULL) as sweep:
            while sweep.poll() is None and not any(r.ran_on for r in load_records(Folder(out))):
                time.sleep(0.1)
            first_step = time.monotonic() - started
        if sweep.returncode:
            raise subprocess.CalledProcessError(sweep.returncode, words)
        return Timed(first_step, time.monotonic() - started, load_records(Folder(out)))
