"""A reference's features of the images that a final evaluation reads, and the rows they need."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ssl_lib.caches.arrays import MethodRows
from ssl_lib.caches.catalog import MAX_SELECTION, Catalog, Need
from ssl_lib.caches.corruption_catalog import CorruptionSets, ShardLocator
from ssl_lib.caches.stages.features import FeatureStage, dpt_size

if TYPE_CHECKING:
    from ssl_lib.pretrained.frozen import FrozenEncoder


@dataclass(frozen=True)
class Features:
    """A small description, from which any process can load them."""

    train: MethodRows  # of the labelled training images
    sets: dict[str, MethodRows]  # of selection and test images, by the identity of those
    has_depth: bool


class FeatureCatalog:
    def __init__(
        self,
        encoder: "FrozenEncoder",
        catalog: Catalog,
        corrupted: list[CorruptionSets],
        precision: str,
    ) -> None:
        self.encoder, self.catalog, self.corrupted = encoder, catalog, corrupted
        self.splits, self.precision = catalog.split()[0], precision
        self.stage = FeatureStage.of_encoder(catalog.cache, encoder, self.precision)
        self.train = [item for item in self.splits.train if item.label]
        self.held_out = [self.splits.selection[:MAX_SELECTION], self.splits.for_final_figures]

    def needs(self) -> Iterator[Need]:
        """The corrupted images themselves must have been cached first."""
        yield self.stage, self.train + [item for items in self.held_out for item in items]
        for part in self.corrupted:
            copies = [copy for each in part.sets.values() for copy in each]
            yield self._stage_for(part), part.as_cached(copies)

    def features(self) -> Features:
        sets = {
            self.catalog.images_of(items, self.splits.classes).identity: self.stage.rows_of(items)
            for items in self.held_out
        }
        for part in self.corrupted:
            stage = self._stage_for(part)
            rows_of = ShardLocator(stage.shards)
            for images, copies in zip(part.images(), part.sets.values(), strict=True):
                sets[images.identity] = MethodRows(stage.name, rows_of(copies), stage.shape)
        return Features(self.stage.rows_of(self.train), sets, bool(dpt_size(self.encoder)))

    def _stage_for(self, part: CorruptionSets) -> FeatureStage:
        encoder = self.encoder.seeing(self.encoder.preprocessing.for_corrupted_images())
        origin = part.stage.shards.settings
        return FeatureStage.of_encoder(self.catalog.cache, encoder, self.precision, of=origin)
