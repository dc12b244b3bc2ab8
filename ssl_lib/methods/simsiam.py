"""SimSiam: Chen and He, "Exploring Simple Siamese Representation Learning", arXiv:2011.10566."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import torch
from torch import Tensor, nn

from ssl_lib.augment.batch import Batch
from ssl_lib.config.declare import ADDED_LATER, setting
from ssl_lib.methods.base import Method
from ssl_lib.methods.heads import hidden_layer, mlp
from ssl_lib.methods.losses import negative_cosine


class SimSiam(Method):
    class Options(Method.Options):
        hidden_dim: int = setting(2048, "Hidden width of the projector", ge=1, le=65536)
        output_dim: int = setting(2048, "Width of the embedding", ge=2, le=65536)
        predictor_dim: int = setting(512, "Width of the predictor's bottleneck", ge=1, le=65536)
        fix_predictor_lr: Annotated[bool, ADDED_LATER] = setting(
            False, "The predictor's rate stays at its peak throughout"
        )

    passes_per_view = 3

    def __init__(self, backbone: nn.Module, width: int, options: Options) -> None:
        super().__init__()
        self.options = options
        self.backbone = backbone
        self.projector = nn.Sequential(
            *hidden_layer(width, options.hidden_dim),
            *hidden_layer(options.hidden_dim, options.hidden_dim),
            nn.Linear(options.hidden_dim, options.output_dim, bias=False),
            nn.BatchNorm1d(options.output_dim, affine=False),
        )
        self.predictor = mlp(options.output_dim, options.predictor_dim, options.output_dim)

    def embed(self, views: list[Tensor]) -> list[Tensor]:
        return [self.projector(self.backbone(view)) for view in views]  # (N, D) each

    def forward(self, batch: Batch) -> Tensor:
        z = self.embed(batch.queries)
        p = [self.predictor(each) for each in z]
        with torch.no_grad():  # a mixed view is no one image's target, so that costs another pass
            targets = self.embed(batch.keys) if batch.is_mixed else z[: len(batch.keys)]
        # Equation 4: D(p₁, stopgrad(z₂)) / 2 + D(p₂, stopgrad(z₁)) / 2.
        return batch.cross_loss(negative_cosine, p, [each.detach() for each in targets])

    def parameter_groups(self) -> Iterable[Mapping[str, Any]]:
        """Section 4.2: the predictor should keep up with the encoder, and need not converge."""
        if self.options.fix_predictor_lr:
            yield {"params": self.predictor.parameters(), "fix_lr": True}
