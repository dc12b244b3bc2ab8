"""What a cached and a live teacher add to the student's forward and backward passes."""

from dataclasses import replace

from benchmarks.speed.bench import CORES, Bench
from benchmarks.speed.contestants import Ours
from benchmarks.speed.figures import heading, ratios, show
from benchmarks.speed.turns import race

TEACHER = "facebook/dinov2-small:112px"
SETTINGS = {"ssl.method": "distill", "ssl.options.teacher": TEACHER}
SETTINGS |= {"data.image_size": 80, "data.crop_size": 64}


def measure(bench: Bench) -> None:
    batch, steps = (256, 32) if bench.on_gpu else (64, 4)
    heading(f"Distilling {TEACHER} into ResNet-18, at 64 px and batch {batch}")

    def entry(mode: str) -> Ours:
        sizes = {"train.batch_size": batch, "data.limit": batch}
        catalog = bench.cached(SETTINGS | sizes | {"ssl.options.teacher_mode": mode})
        return Ours(catalog.config, catalog.cached_dataset(), steps, CORES)

    contestants = {mode: [entry(mode)] for mode in ("cached", "live")}
    contestants["bare"] = [replace(entry("cached"), bare=True)]
    rates = race(contestants, bench.rounds, bench.on_gpu)
    show("the student's bare step", rates["bare"], "{:,.1f}/s")
    for mode, most in ("cached", 0.1), ("live", None):
        show(f"a {mode} teacher", rates[mode], "{:,.1f}/s")
        more = [each - 1 for each in ratios(rates["bare"], rates[mode])]
        show("  more time than the bare step", more, "{:+.1%}", most=most)
