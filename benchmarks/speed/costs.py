"""What the data path, the depth channel and 3D views add to a step."""

from dataclasses import replace

from benchmarks.speed.bench import CORES, IMAGENETTE, Bench, enlarged
from benchmarks.speed.contestants import Ours
from benchmarks.speed.figures import heading, ratios, show
from benchmarks.speed.turns import race

EXTRAS = {  # with the most that each may add
    "the depth channel": ({"depth.channel": True}, 0.05),
    "cached views": ({"views.mode": "cached", "views.count": 2}, 0.15),
    "online views": ({"views.mode": "online"}, 0.3),
}


def measure(bench: Bench) -> None:
    batch, steps = (256, 32) if bench.on_gpu else (64, 2)
    heading(f"More time a step, at 128 px and batch {batch}, with {IMAGENETTE:,} images")

    def entry(settings: dict[str, object]) -> Ours:
        catalog = bench.cached({"train.batch_size": batch, "data.limit": batch} | settings)
        return Ours(catalog.config, enlarged(catalog.cached_dataset()), steps, CORES)

    contestants = {name: [entry(settings)] for name, (settings, _) in EXTRAS.items()}
    contestants |= {"plain": [entry({})], "bare": [replace(entry({}), bare=True)]}
    rates = race(contestants, bench.rounds, bench.on_gpu)
    show("a plain trial", rates["plain"], "{:,.1f}/s")
    more = [each - 1 for each in ratios(rates["bare"], rates["plain"])]
    show("  over its forward and backward passes", more, "{:+.1%}")
    for name, (_, most) in EXTRAS.items():
        has_target = bench.on_gpu or name != "online views"
        more = [each - 1 for each in ratios(rates["plain"], rates[name])]
        show(name, more, "{:+.1%}", most=most if has_target else None)
