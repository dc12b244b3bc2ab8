"""Barlow Twins: Zbontar et al., 2021, arXiv:2103.03230."""

import torch
from pydantic import Field
from torch import Tensor, nn

from ssl_lib import Batch, Method


class BarlowTwins(Method):
    class Options(Method.Options):
        hidden_dim: int = 2048
        output_dim: int = 2048
        off_diagonal: float = Field(0.005, ge=0, description="Weight of the redundancy term")

    def __init__(self, backbone: nn.Module, width: int, options: Options) -> None:
        super().__init__()
        self.options = options
        self.backbone = backbone
        self.projector = nn.Sequential(
            nn.Linear(width, options.hidden_dim, bias=False),
            nn.BatchNorm1d(options.hidden_dim),
            nn.ReLU(),
            nn.Linear(options.hidden_dim, options.output_dim, bias=False),
            nn.BatchNorm1d(options.output_dim, affine=False),
        )

    def forward(self, batch: Batch) -> Tensor:
        def embed(views: list[Tensor]) -> list[Tensor]:
            return [self.projector(self.backbone(view)) for view in views]

        queries = embed(batch.queries)
        keys = embed(batch.keys) if batch.is_mixed else queries[: len(batch.keys)]
        return batch.cross_loss(self.redundancy, queries, keys)

    def redundancy(self, a: Tensor, b: Tensor) -> Tensor:
        correlation = a.T @ b / len(a)  # (D, D), which should be the identity
        identity = torch.eye(len(correlation), device=a.device)
        weights = identity + self.options.off_diagonal * (1 - identity)
        return (weights * (correlation - identity) ** 2).sum() / len(correlation)
