"""Final evaluations whose truth is known, in the form that a sweep's folder stores."""

import numpy as np
from scipy.special import ndtri

from ssl_lib.registry import METRICS
from sweep.final.comparisons import Comparisons
from sweep.final.hits import pack
from sweep.final.intervals import Sample
from sweep.final.scores import FinalScores

OF_IMAGE, OF_SETTING, OF_SEED = 0.6, 0.2, 0.2  # shares of the variance of an image's difficulty


def simulate(rng, accuracies, seeds, sample, seed_deviation=0.005):
    """Which images each encoder gets right, as (seeds, images). A reference has one seed.

    Some images are hard for all, some for one setting, and some for one seed. Half of a setting's
    part is common to each group.
    """
    images, right = len(sample.labels), {}
    shared = rng.normal(0, OF_IMAGE**0.5, images)
    for name, accuracy in accuracies.items():
        runs = 1 if name.startswith("reference:") else seeds
        of_group, of_image = rng.normal(0, (OF_SETTING / 2) ** 0.5, (2, images))
        difficulty = shared + of_group[sample.groups] + of_image
        difficulty = difficulty + rng.normal(0, OF_SEED**0.5, (runs, images))
        luck = rng.normal(0, seed_deviation * (runs > 1), (runs, 1))
        right[name] = difficulty < ndtri(accuracy + luck)
    return right


def sample_of(images, group_size=1, shares=(0.5, 0.5)):
    labels = np.searchsorted(np.cumsum(shares), np.random.default_rng(0).random(images))
    return Sample(labels, np.arange(images) // group_size)


def comparisons_of(right, sample, metric="knn_top1", selection=None, kinds=None, diverged=None):
    """`selection`, `kinds` and `diverged` (a number of further seeds) are by name."""
    selection, kinds, diverged = selection or {}, kinds or {}, diverged or {}
    finalists = {"corruptions": [], "severities": [], "entrants": [], "references": []}
    rows, classes = [], [sample.labels == label for label in np.unique(sample.labels)]
    for name, seeds in right.items():
        run = {"folder": name, "selection": {metric: selection.get(name, 0.5)}}
        if name.startswith("reference:"):
            finalists["references"].append({"trial": name, "kind": kinds.get(name, "given"), **run})
        else:
            runs = [run] * len(seeds) + [{"folder": name, "status": "diverged"}] * diverged.get(
                name, 0
            )
            versus = "baseline" if "baseline" in right and name != "baseline" else None
            finalists["entrants"].append({"trial": name, "versus": versus, "runs": runs})
        for seed, hits in enumerate(seeds):
            value = np.mean([hits[x].mean() for x in classes] if "balanced" in metric else hits)
            rows.append(
                {"trial": name, "seed": seed, "benchmark": "clean", "depth": "none"}
                | {"metric": metric, "value": float(value), "sample": "test", "hits": pack(hits)}
            )
    return Comparisons(finalists, FinalScores(finalists, rows, {"test": sample}), METRICS[metric])
