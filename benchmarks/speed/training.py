"""Images a second, beside lightly and the bare step."""

from dataclasses import replace
from statistics import median

from benchmarks.speed.bench import CORES, Bench, enlarged
from benchmarks.speed.contestants import Lightly, Ours, packed, slots_of
from benchmarks.speed.figures import heading, ratios, show
from benchmarks.speed.turns import race

BATCH = {64: 128, 128: 256}
CPU_STEPS, GPU_STEPS = {64: 2, 128: 1}, 32  # of a turn; a loader's workers deliver in bursts
OVER_THE_EXAMPLE = {64: 2.2, 128: 3.5}


def measure(bench: Bench) -> None:
    for size in [bench.size] if bench.size else BATCH:
        heading(f"Training at {size} px and batch {BATCH[size]}")
        measure_at(bench, size)


def measure_at(bench: Bench, size: int) -> None:
    steps, on_gpu = GPU_STEPS if bench.on_gpu else CPU_STEPS[size], bench.on_gpu
    catalog = bench.cached({"data.crop_size": size, "train.batch_size": BATCH[size]})
    ours = Ours(catalog.config, enlarged(catalog.cached_dataset()), steps, CORES)
    slots = slots_of(catalog.config)
    written = Lightly(bench.photos[0], size, BATCH[size], steps)
    tuned = {
        f"lightly tuned, {workers} workers": [replace(written, tuned=True, workers=workers)]
        for workers in ([CORES] if on_gpu else [0, CORES])
    }
    sweep, peer = (f"{name}, {slots.count} at a time" for name in ("ssl-sweep", "parallel lightly"))
    contestants = {
        "lightly as written": [written],
        **tuned,
        "the bare step": [replace(written, tuned=True, workers=0, bare=True)],
        "ssl-sweep, one trial": [ours],
        sweep: packed(ours, slots),
        peer: packed(replace(written, tuned=True), slots),
    }
    hoarders = ("ssl-sweep, one trial", sweep, peer) if size == 128 and not on_gpu else ()
    rates = race(contestants, bench.rounds, on_gpu, hoarders)
    for name, each in rates.items():
        show(name, each, "{:,.1f}/s")

    baselines = {
        "the bare step": (rates["the bare step"], 0.9 if on_gpu else 0.95),
        "tuned lightly": (max((rates[name] for name in tuned), key=median), 3 if on_gpu else 1.35),
        "parallel lightly": (rates[peer], None),  # the target is for a real sweep, in `peer`
        "lightly as written": (
            rates["lightly as written"],
            None if on_gpu else OVER_THE_EXAMPLE[size],
        ),
    }
    one = rates["ssl-sweep, one trial"]
    for name, (theirs, target) in baselines.items():
        show(f"one trial / {name}", ratios(one, theirs), "{:.2f}×")
        show(f"a sweep / {name}", ratios(rates[sweep], theirs), "{:.2f}×", least=target)
