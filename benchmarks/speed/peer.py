"""A real sweep, under Ray, beside the strongest peer: as many lightly jobs side by side.

The peer is tuned, divides the cores as the sweep does, and has the same allocator settings.
"""

import subprocess
import tempfile
from pathlib import Path
from statistics import harmonic_mean

from benchmarks.speed.bench import Bench
from benchmarks.speed.contestants import Lightly, packed, slots_of
from benchmarks.speed.figures import heading, ratios, show
from benchmarks.speed.slots import command
from benchmarks.speed.turns import race
from ssl_lib.io.storage import Folder
from sweep.records.trials import load_records

SIZE, BATCH, OVER_THE_PEER = 64, 128, 1.3
EPOCHS = 5  # the first warms up, and in the last another trial may have ended


def measure(bench: Bench) -> None:
    heading(f"A real sweep and parallel lightly, at {SIZE} px and batch {BATCH}")
    if bench.on_gpu and not bench.data:
        return print("  On a GPU it needs --data: an epoch of the drawn scenes is too short.")
    settings = {"data.crop_size": SIZE, "train.batch_size": BATCH}
    slots = slots_of(bench.cached(settings).config)
    settings |= {"data.source": bench.photos[0]} | ({} if bench.on_gpu else {"data.limit": 256})
    tuned = Lightly(bench.photos[0], SIZE, BATCH, 64 if bench.on_gpu else 6, tuned=True)
    ours, theirs = [], []
    for _ in range(bench.rounds):
        ours.append(sweep_rate(bench, settings, slots.count))
        theirs += race({"peer": packed(tuned, slots)}, 1, True)["peer"]
    show(f"a sweep, {slots.count} at a time", ours, "{:,.1f}/s")
    show(f"parallel lightly, {slots.count} at a time", theirs, "{:,.1f}/s")
    target = None if bench.on_gpu else OVER_THE_PEER
    show("the sweep / parallel lightly", ratios(ours, theirs), "{:.2f}×", least=target)


def sweep_rate(bench: Bench, settings: dict[str, object], trials: int) -> float:
    """The images a second that its trials record. Evaluations lie between the timed epochs."""
    settings = settings | {"run_cap": trials, "train.epochs": EPOCHS}
    given = [f"{name}={value}" for name, value in settings.items()]
    with tempfile.TemporaryDirectory() as out:
        words = command("run", bench, out, *given, space=Path(__file__).with_name("peer.yaml"))
        subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
        histories = [record.history[1:-1] for record in load_records(Folder(out))]
    return sum(harmonic_mean([row["images_per_second"] for row in rows]) for rows in histories)
