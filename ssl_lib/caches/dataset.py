"""What a trial sees: a small description, from which any process can load the arrays."""

from dataclasses import dataclass

from ssl_lib.caches.arrays import UNLABELLED, Files, Images, MethodRows
from ssl_lib.caches.corruption_arrays import CorruptedImages
from ssl_lib.caches.disk_cap import UNCAPPED
from ssl_lib.caches.view_arrays import Views3d


@dataclass(frozen=True)
class Dataset:
    """The test split is not in it."""

    train: Images
    selection: Images
    fingerprint: str
    views: Views3d | None = None  # of the training images
    corrupted: tuple[CorruptedImages, ...] = ()  # selection images, if robustness is searched on
    selection_is_final: bool = False  # true if there is no test split
    method_rows: tuple[MethodRows, ...] = ()
    searched_metrics: tuple[str, ...] = ()  # a costly metric is measured only if it is among these

    @property
    def has_labels(self) -> bool:
        return self.selection.labels[0] != UNLABELLED

    @property
    def depth_revision(self) -> str | None:
        """The revision of the DPT model that fills its depth channel, if one does."""
        return self.train.depth.shards.settings.get("revision") if self.train.depth else None

    def unpack(self, cap: float = UNCAPPED) -> None:
        """Unpacks every array that a trial may ask for, or makes sure that it can be streamed."""
        self.train.load(cap)
        self.selection.load(cap)
        if self.views:
            self.views.unpack(cap)
        for rows in self.method_rows:
            rows.unpack(cap)
        for images in self.corrupted:
            images.load(cap, shared=True)

    def files(self) -> Files:
        parts = self.train, self.selection, self.views, *self.method_rows, *self.corrupted
        return {path: size for part in parts if part for path, size in part.files().items()}
