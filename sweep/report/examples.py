"""Pictures of what was learnt: maps of the embeddings, nearest neighbours and mistakes."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from sweep.records.folder import EXAMPLES, read_json
from sweep.report.charts import GREY, PALETTE, Chart, Json, figure_of, text
from sweep.report.stored import StoredSweep
from sweep.report.thumbnails import MAP_CELLS

COLOURS = (*PALETTE[:7], "#c0392b", "#b5b500", "#222222")
HIDDEN_AXIS = {"visible": False, "range": [-0.06, 1.06]}


class Tile(NamedTuple):
    address: str
    caption: str
    path: str
    is_wrong: bool = False


@dataclass(frozen=True)
class Gallery:
    title: str
    rows: dict[str, list[Tile]]  # by their headings
    note: str = ""
    wide: bool = False


class Examples:
    def __init__(self, sweep: StoredSweep, shows_images: bool) -> None:
        self.sweep = sweep
        self.stored = read_json(sweep.out, EXAMPLES) if sweep.out.has(EXAMPLES) else {}
        self.thumbnails = self.stored.get("thumbnails", {}) if shows_images else {}

    def _of_featured(self, kind: str) -> Json:
        return {k: v for k, v in self.stored.get(kind, {}).items() if k in self.sweep.featured}

    def _tile(self, image: Json, caption: str, is_wrong: bool = False) -> Tile:
        return Tile(self.thumbnails[image["key"]], caption, image["path"], is_wrong)

    def maps(self) -> list[Chart]:
        return [self._map(name, points) for name, points in self._of_featured("maps").items()]

    def _map(self, name: str, points: list[Json]) -> Chart:
        sizes = Counter(point["label"] for point in points)
        colours = dict(zip(sorted(dict(sizes.most_common(len(COLOURS)))), COLOURS, strict=False))
        traces = []
        for label, colour in [*colours.items(), (None, GREY)]:
            own = [x for x in points if x["label"] == label or not (label or x["label"] in colours)]
            trace: Json = {axis: [point[axis] for point in own] for axis in "xy"}
            trace |= {"mode": "markers", "marker": {"color": colour, "size": 7}}
            trace |= {"hovertext": [text(point["label"]) for point in own], "hoverinfo": "text"}
            traces += [trace | {"name": text((label or "the others")[-24:])}] * bool(own)
        side = 0.62 / (MAP_CELLS - 1)
        images = [
            {"source": self.thumbnails[point["key"]], "x": point["x"], "y": point["y"]}
            | {"xref": "x", "yref": "y", "xanchor": "center", "yanchor": "middle"}
            | {"sizex": side, "sizey": side}
            for point in points
            if point.get("key") in self.thumbnails
        ]
        note = f"{len(points):,} test images, placed by t-SNE. Neighbours on the map are alike to "
        note += "the encoder, but the distances between clusters mean little."
        figure = figure_of(traces, HIDDEN_AXIS, HIDDEN_AXIS, images=images, showlegend=True)
        return Chart(f"Embeddings of {self.sweep.title_of(name)}", figure, note, is_tall=True)

    def neighbours(self) -> list[Gallery]:
        found, galleries = self._of_featured("neighbours"), []
        for at, query in enumerate(self.stored["queries"] if found and self.thumbnails else ()):
            rows = {
                self.sweep.heading_of(name): [
                    self._tile(query, "test image"),
                    *(self._tile(x, x["label"], x["label"] != query["label"]) for x in own[at]),
                ]
                for name, own in found.items()
            }
            note = "The nearest training images. Those of another class are framed in red."
            title = f"Neighbours of test image {at + 1} ({query['label']})"
            galleries.append(Gallery(title, rows, note * (not at)))
        return galleries

    def mistakes(self) -> list[Gallery]:
        galleries = []
        for name, images in self._of_featured("mistakes").items() if self.thumbnails else ():
            captions = [
                f"{x['label']}, taken for {x['guess']} ({x['confidence']:.0%})" for x in images
            ]
            tiles = [*map(self._tile, images, captions)]
            note = f"The test images on which the linear probe of {self.sweep.title_of(name)} is "
            note += "surest, and wrong. Such images are often mislabelled."
            galleries += [Gallery("Confident mistakes", {"": tiles}, note, True)] * bool(tiles)
        return galleries
