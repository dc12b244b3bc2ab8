"""Renders k views of each image within each camera range, for `views.mode: cached`."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from ssl_lib.caches.shards import Row
from ssl_lib.caches.stages.base import StageCost
from ssl_lib.caches.stages.dpt_depth import depth_row
from ssl_lib.caches.stages.view_base import (
    SynthesisStage,
    ViewItem,
    ViewStage,
    render_flops,
    views_due,
)
from ssl_lib.config.settings import CameraRange
from ssl_lib.data.decode import to_png
from ssl_lib.data.items import Item

if TYPE_CHECKING:
    from ssl_lib.geometry.planes import Planes
    from ssl_lib.geometry.synthesis import Synthesizer

PIXELS_AT_ONCE = 2**22  # of views that are held as floats
Rendered = dict[CameraRange, list[tuple[Any, ...]]]  # the arguments of `view_row`, for each view


@dataclass(frozen=True)
class RenderedViewStage(ViewStage, SynthesisStage):
    @property
    def item_bytes(self) -> float:
        return super().item_bytes + self.input_bytes

    def cost(self, missing: list[ViewItem]) -> StageCost:
        settings = self.shards.settings
        rendering = views_due(missing) * render_flops(settings["planes"], settings["size"])
        return replace(super().cost(missing), flops=rendering + len(missing) * self.network_flops)

    def compute(self, items: list[Any], inputs: list[Any], model: "Synthesizer") -> Rendered:
        rendered: Rendered = defaultdict(list)
        for view_item, images in zip(items, inputs, strict=True):
            planes = model.planes(*images)
            for camera_range in view_item.due:
                views = self._rendered(view_item, camera_range, planes, model)
                rendered[camera_range] += [(view_item.name, *view) for view in views]
        return rendered

    def publish(self, items: list[Item], outputs: Rendered) -> None:
        for camera_range, views in outputs.items():
            self.sets[camera_range].shards.publish([view_row(*view) for view in views])

    def _rendered(
        self, view_item: ViewItem, camera_range: CameraRange, planes: "Planes", model: "Synthesizer"
    ) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
        """The key, translation, RGB and depth of each view that is due."""
        views, numbers = self.sets[camera_range], view_item.due[camera_range]
        keys, moves = (
            views.keys(view_item.key),
            translations(view_item.photo, camera_range, views.count),
        )
        at_once = max(1, PIXELS_AT_ONCE // self.shards.settings["size"] ** 2)
        for start in range(0, len(numbers), at_once):
            run = numbers[start : start + at_once]
            for number, rgb, depth in zip(run, *model.views(planes, moves[run]), strict=True):
                yield keys[number], moves[number], rgb, depth


def translations(photo: Item, camera_range: CameraRange, count: int) -> np.ndarray:
    """Camera moves (count, 3), uniform within ± `camera_range`.

    Every range scales the same draws, and a smaller count gives the first moves of a larger one.
    """
    draws = np.random.default_rng(int(photo.key, 16)).uniform(-1, 1, (count, 3))
    return (draws * camera_range).astype(np.float32)


def view_row(path: str, key: str, move: np.ndarray, rgb: np.ndarray, depth: np.ndarray) -> Row:
    row = depth_row(depth)
    row["depth_png"], row["png"] = row["png"], to_png(Image.fromarray(rgb))
    return {"key": key, "path": path, "translation": move.tolist(), **row}
