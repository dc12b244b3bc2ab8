"""RankMe, the embeddings' effective rank: Garrido et al., 2023, arXiv:2210.02885."""

from typing import TYPE_CHECKING

from ssl_lib.evaluate.metrics.base import Metric, embedding_keys

if TYPE_CHECKING:
    from ssl_lib.evaluate.selection import SelectionFeatures


def rankme(selection: "SelectionFeatures") -> float:
    """From 1 to min(N, D): the exponential of the entropy of the singular values."""
    import torch

    singular = torch.linalg.svdvals(selection.embeddings.double().cpu())
    shares = torch.nn.functional.normalize(singular, p=1, dim=0)
    return float(torch.special.entr(shares).sum().exp())


RANKME = Metric("rankme", rankme, scale_keys=embedding_keys)
