"""Small trials that share the GPU, beside one alone and beside parallel lightly in the same way."""

from benchmarks.gpu_check.check import Check
from benchmarks.speed.contestants import packed, slots_of
from benchmarks.speed.figures import heading, ratios, show
from sweep.cluster.resources import Slots


def measure(check: Check) -> None:
    heading("Packed trials, graphed, at 64 px and batch 256")
    ours = check.ours({"data.crop_size": 64, "train.gpu_step": "graphed"})
    chosen = slots_of(ours.config)
    print(f"  A sweep would run {chosen}.")
    shared = {n: packed(ours, Slots(n, 1, 1 / n)) for n in sorted({1, 2, chosen.count})}
    contestants = {f"{n} at a time": entries for n, entries in shared.items()}
    rates = check.race(contestants | {"parallel lightly": packed(check.lightly(64), chosen)})
    for name, each in rates.items():
        show(name, each, "{:,.0f}/s")
    sweep = rates[f"{chosen.count} at a time"]
    show("a sweep / one trial", ratios(sweep, rates["1 at a time"]), "{:.2f}×", least=1)
    show("a sweep / parallel lightly", ratios(sweep, rates["parallel lightly"]), "{:.2f}×")
