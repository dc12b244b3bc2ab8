"""How widely the embeddings are spread: Chen and He, 2021, arXiv:2011.10566."""

from typing import TYPE_CHECKING

from ssl_lib.evaluate.metrics.base import Metric, embedding_keys

if TYPE_CHECKING:
    from ssl_lib.evaluate.selection import SelectionFeatures


def embedding_std(selection: "SelectionFeatures") -> float:
    """About 1/√D when healthy, and 0 when they have collapsed."""
    from torch.nn.functional import normalize

    return float(normalize(selection.embeddings).std(dim=0, correction=0).mean())


EMBEDDING_STD = Metric("embedding_std", embedding_std, scale_keys=embedding_keys)
