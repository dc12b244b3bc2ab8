"""How the embeddings (V, N, D) of an image's views agree, as in the augmentation study."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

# The study gives no σ. Only a negative one makes the score fall as views grow alike, as it does
# in the study's tables.
SIGMA = -0.5


def invariance(views: Tensor, originals: Tensor) -> float:
    """The mean cosine between a view and its unaugmented image (N, D); 1 at most."""
    return float((normalize(views, dim=2) * normalize(originals)).sum(dim=2).mean())


def diversity(views: Tensor) -> float:
    """The mean of exp(cosine / σ) over pairs of an image's views; 0.135 if they are all alike."""
    first, second = normalize(views, dim=2)[torch.triu_indices(len(views), len(views), offset=1)]
    return float(((first * second).sum(dim=2) / SIGMA).exp().mean())
