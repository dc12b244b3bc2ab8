"""What the training loop needs of a method."""

from torch import Tensor, nn


class Method(nn.Module):
    """Written for one device in float32. Parameters and buffers are all the state that is kept."""

    backbone: nn.Module  # images → features: the encoder that the user wants
    projector: nn.Module  # features → embeddings

    def forward(self, views: list[Tensor]) -> Tensor:
        """The loss of a batch."""
        raise NotImplementedError

    def after_step(self, progress: float) -> None:
        """Called after each optimiser step, with the share of all steps that came before it."""
