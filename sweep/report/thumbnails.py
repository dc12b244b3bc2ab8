"""Writes `examples.json`: the images that the report shows. It needs the image cache."""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image

from ssl_lib.caches.arrays import bands_in
from ssl_lib.caches.catalog import Catalog
from ssl_lib.data.items import Item
from ssl_lib.io.storage import Folder
from sweep.final.jobs import FinalJobs
from sweep.records.folder import EXAMPLES
from sweep.report.stored import StoredSweep

SIDE, QUALITY = 96, 80  # of a thumbnail, which takes about 3 kB
MAPS, MAP_CELLS = 2, 8  # a map has a thumbnail in each of so many cells across and down

Json = dict[str, Any]


def write_examples(out: Folder, jobs: FinalJobs) -> None:
    from ssl_lib.evaluate.examples import map_of

    if not jobs.references:
        return
    splits, stored = jobs.catalog.split()[0], examples_of(StoredSweep(out), jobs)
    test, shown = splits.for_final_figures, dict[str, Item]()

    def described(item: Item, is_shown: bool = True) -> Json:
        if not (is_shown and jobs.config.eval.report_images):
            return {"label": item.label}
        shown[item.key] = item
        return {"label": item.label, "path": item.name, "key": item.key}

    maps = {}
    for name in [*stored][:MAPS]:
        places = map_of(stored[name]["components"]).round(3)
        chosen = one_in_each_cell(places)
        maps[name] = [
            described(test[at], at in chosen) | {"x": x, "y": y}
            for at, (x, y) in enumerate(places.tolist())
        ]
    neighbours = {
        name: [[described(splits.train[at]) for at in row] for row in each["neighbours"]]
        for name, each in stored.items()
    }
    mistakes = {
        name: [
            described(test[x["image"]]) | x | {"guess": splits.classes[x["guess"]]}
            for x in stored[name]["mistakes"]
        ]
        for name in [*stored][:1]
    }
    queries = [*map(described, test[: max(map(len, neighbours.values()), default=0)])]
    examples = {"maps": maps, "queries": queries, "neighbours": neighbours, "mistakes": mistakes}
    out.write_json(EXAMPLES, examples | {"thumbnails": thumbnails(jobs.catalog, [*shown.values()])})


def examples_of(sweep: StoredSweep, jobs: FinalJobs) -> dict[str, Json]:
    """Of the featured encoders' first seeds, where those have the references' splits."""
    ours = jobs.of_references[jobs.references[0].name].dataset
    found = {}
    for name in sweep.featured:
        runs = sweep.candidates[name]["runs"] if name in sweep.candidates else ()
        of_runs = (jobs.of_runs[run["folder"]] for run in runs)
        for job in of_runs if runs else [jobs.of_references[name]]:
            scoring, data = job.scoring, job.dataset
            is_alike = (data.train.rgb.keys, data.train.labels) == (
                ours.train.rgb.keys,
                ours.train.labels,
            )
            if scoring and scoring.has_predictions and is_alike:
                found[name] = scoring.folder.read_json(EXAMPLES)
                break
    return found


def one_in_each_cell(places: np.ndarray) -> set[int]:
    """The point that is nearest to the middle of each cell of a grid, if it is near enough."""
    scaled = places * (MAP_CELLS - 1)
    distances = np.abs(scaled - scaled.round()).max(axis=1)
    farthest_first = np.argsort(-distances)
    cells = {tuple(scaled[at].round()): int(at) for at in farthest_first if distances[at] < 0.3}
    return set(cells.values())


def thumbnails(catalog: Catalog, items: list[Item]) -> dict[str, str]:
    """Of each image's first three bands, as data URLs by its key."""
    found = {}
    for row in catalog.images.shards.rows([item.key for item in items]):
        bands = bands_in(row)
        rgb = bands[[place % len(bands) for place in range(3)]] >> 8 * (bands.itemsize - 1)
        scale = SIDE / max(row["width"], row["height"])
        size = max(1, round(scale * row["width"])), max(1, round(scale * row["height"]))
        image = Image.fromarray(rgb.astype(np.uint8).transpose(1, 2, 0)).resize(size)
        found[row["key"]] = as_data_url(image, QUALITY)
    return found


def as_data_url(image: Image.Image, quality: int) -> str:
    image.convert("RGB").save(file := io.BytesIO(), "JPEG", quality=quality)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
