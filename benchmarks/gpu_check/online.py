"""What online views add to the recipe's step, on as many images as Imagenette has."""

from benchmarks.gpu_check.check import Check
from benchmarks.speed.costs import EXTRAS
from benchmarks.speed.figures import heading, ratios, show


def measure(check: Check) -> None:
    heading("Online views, compiled, at 128 px and batch 256")
    settings, most = EXTRAS["online views"]
    compiled = {"train.gpu_step": "compiled"}
    contestants = {"photos": compiled, "online views": compiled | settings}
    rates = check.race({name: [check.ours(each)] for name, each in contestants.items()})
    for name, each in rates.items():
        show(name, each, "{:,.0f}/s")
    more = [each - 1 for each in ratios(rates["photos"], rates["online views"])]
    show("more time a step", more, "{:+.1%}", most=most)
