"""How widely embeddings (N, D) are spread. These need no labels."""

import torch
from torch import Tensor
from torch.nn.functional import normalize


def embedding_std(embeddings: Tensor) -> float:
    """About 1/√D when healthy and 0 when collapsed (Chen and He, 2021, arXiv:2011.10566)."""
    return float(normalize(embeddings).std(dim=0, correction=0).mean())


def rankme(embeddings: Tensor) -> float:
    """The effective rank, from 1 to min(N, D) (Garrido et al., 2023, arXiv:2210.02885)."""
    singular = torch.linalg.svdvals(embeddings.double().cpu())
    return float(torch.special.entr(normalize(singular, p=1, dim=0)).sum().exp())
