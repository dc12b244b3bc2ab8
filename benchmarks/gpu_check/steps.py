"""Each kind of step, beside the bare step and tuned lightly."""

from dataclasses import replace

from benchmarks.gpu_check.check import Check
from benchmarks.speed.figures import heading, ratios, show

KINDS = "plain", "graphed", "compiled"  # the recipe is long enough for the last
TARGETS = {"the bare step": 0.9, "tuned lightly": 3}


def measure(check: Check) -> None:
    heading("BYOL on ResNet-18, at 128 px and batch 256")
    lightly = check.lightly(128)
    contestants = {kind: [check.ours({"train.gpu_step": kind})] for kind in KINDS}
    contestants["the bare step"] = [replace(lightly, bare=True, workers=0)]
    contestants["tuned lightly"] = [lightly]
    rates = check.race(contestants)
    for name, each in rates.items():
        show(name, each, "{:,.0f}/s")
    for other, target in TARGETS.items():
        for kind in KINDS:
            least = target if kind == KINDS[-1] else None
            show(f"{kind} / {other}", ratios(rates[kind], rates[other]), "{:.2f}×", least=least)
