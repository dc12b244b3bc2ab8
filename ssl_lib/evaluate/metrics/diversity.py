"""How much the embeddings of an image's views differ, as in the augmentation study."""

from typing import TYPE_CHECKING

from ssl_lib.evaluate.metrics.base import Metric

if TYPE_CHECKING:
    from ssl_lib.evaluate.selection import SelectionFeatures

# The study gives no σ. Only a negative one makes the score fall as views grow alike, as it does
# in the study's tables.
SIGMA = -0.5


def diversity(selection: "SelectionFeatures") -> float:
    """The mean of exp(cosine / σ) over pairs of an image's views, which is 0.135 at least."""
    import torch

    views = torch.nn.functional.normalize(selection.view_embeddings, dim=2)  # (V, N, D)
    first, second = views[torch.triu_indices(len(views), len(views), offset=1)]
    return float(((first * second).sum(dim=2) / SIGMA).exp().mean())


DIVERSITY = Metric("diversity", diversity)
