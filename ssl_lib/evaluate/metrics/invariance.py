"""How little augmentation changes an image's embedding, as in the augmentation study."""

from typing import TYPE_CHECKING

from ssl_lib.evaluate.metrics.base import Metric

if TYPE_CHECKING:
    from ssl_lib.evaluate.selection import SelectionFeatures


def invariance(selection: "SelectionFeatures") -> float:
    """The mean cosine between a view and its unaugmented image, which is 1 at most."""
    from torch.nn.functional import normalize

    views = selection.view_embeddings  # (V, N, D)
    originals = selection.embeddings[: views.shape[1]]
    return float((normalize(views, dim=2) * normalize(originals)).sum(dim=2).mean())


INVARIANCE = Metric("invariance", invariance)
