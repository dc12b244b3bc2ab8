"""The source of depth that the settings name: its stage, and what that reads for each photo."""

from dataclasses import replace

from ssl_lib.caches.file_keys import keys_of
from ssl_lib.caches.stages.base import Stage
from ssl_lib.caches.stages.dpt_depth import DptStage
from ssl_lib.caches.stages.given_depth import GivenDepthStage
from ssl_lib.caches.stages.scene_depth import SceneDepthStage
from ssl_lib.config.settings import Depth
from ssl_lib.data.items import Item
from ssl_lib.errors import InputError, some
from ssl_lib.geometry.dpt_weights import find_weights
from ssl_lib.geometry.own_maps import find_maps
from ssl_lib.io.digests import digest
from ssl_lib.io.hashes import Hashes
from ssl_lib.io.storage import Folder

GOOD_DPT_SIZE = 256


class DepthMaps:
    """The constructor finds the DPT model, or finds and hashes the user's maps."""

    def __init__(
        self, depth: Depth, size: int, cache: Folder, hashes: Hashes, photos: list[Item]
    ) -> None:
        self.notes: list[str] = []
        self.stage: Stage
        self._own: dict[Item, Item] = {}
        if depth.source == "scenes":
            self.stage = SceneDepthStage.of(cache)
        elif depth.source == "dpt":
            weights = find_weights(depth.model, hashes)
            self.stage = DptStage.of(cache, weights, depth.input_size)
            if depth.input_size < GOOD_DPT_SIZE:
                self.notes.append(
                    f"depth.input_size is {depth.input_size}. Below {GOOD_DPT_SIZE}, DPT's depth "
                    "departs quickly from what it gives at 384."
                )
            self.notes += filter(None, [weights.note])
        else:
            self.stage = GivenDepthStage.of(cache, size, depth.larger_is_nearer)
            files = find_maps(depth.source, photos)
            keys = keys_of(files, hashes, "depth.source")
            for file in files:
                key = digest(file.photo.key, keys[file.path])
                self._own[file.photo] = replace(file.photo, origin=file, key=key)

    def items(self, photos: list[Item]) -> list[Item]:
        """What the stage reads for each photo, which is the user's map if there is one, or else the
        photo.
        """
        return [self._own.get(photo, photo) for photo in photos]

    def check(self, photos: list[Item]) -> None:
        errors = self.stage.errors()
        if bad := [f"{x.name} ({errors[x.key]})" for x in self.items(photos) if x.key in errors]:
            raise InputError(f"depth.source: the maps of these are unusable: {some(bad)}.")
