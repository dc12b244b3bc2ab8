"""What the training loop needs of a method."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, cast

from torch import Tensor, nn

from ssl_lib.augment.batch import Batch
from ssl_lib.config.declare import Section
from ssl_lib.models.backbone import Backbone


class Method(nn.Module):
    """A self-supervised method, written for one device in float32.

    A subclass is made as `cls(backbone, width, options)`, where `width` is that of the features.
    Checkpoints keep its parameters and buffers, and nothing else.
    """

    class Options(Section):
        """The method's own settings, `ssl.options.*`."""

    defaults: ClassVar[Mapping[str, Any]] = {}  # other settings, where it departs from the recipe
    uses_labels: ClassVar[bool] = False
    min_views: ClassVar[int] = 2  # the least `ssl.num_views`
    suits_knn: ClassVar[bool] = True  # if not, kNN never prunes its trials against other methods'
    encoder_options: ClassVar[tuple[str, ...]] = ()  # those that name an ENCODER, as a teacher does
    cached_stages: ClassVar[tuple[str, ...]] = ()  # whose rows it wants in `Batch.cached`
    encoder_name: ClassVar[str] = "backbone"  # the submodule that is evaluated and exported
    # The loss cannot rank trials that differ in these options, or settings by their dotted names.
    loss_scale_options: ClassVar[tuple[str, ...]] = ("temperature",)
    # For the cost estimate: the forward passes of each view, with a backward pass counted as two.
    passes_per_view: ClassVar[float] = 4
    # The loss of a uniform guess, if training can get stuck there, and what then helps.
    chance_loss: float | None = None
    stall_advice: ClassVar[str] = ""

    backbone: nn.Module  # images → features
    projector: nn.Module  # features → embeddings; without one, the metrics read the features

    def forward(self, batch: Batch) -> Tensor:
        """The loss of a batch."""
        raise NotImplementedError

    def before_step(self, progress: float) -> None:
        """Called before each forward pass, with the fraction of all steps that came before it."""

    def after_step(self, progress: float) -> None:
        """Called after each optimiser step, with the same `progress`."""

    def parameter_groups(self) -> Iterable[Mapping[str, Any]]:
        """Groups of `params` that have their own `lr_scale` or `weight_decay`.

        Each of those is a number, or a function of the progress. A group with `fix_lr` has the
        schedule's peak rate at every step. Any other parameter follows the trial's settings.
        """
        return ()

    @classmethod
    def stages_for(cls, options: Any) -> tuple[str, ...]:
        """The `cached_stages`, for a method whose options decide them."""
        return cls.cached_stages

    @classmethod
    def check(cls, config: Any) -> None:
        """Raises `InputError` for a `Config` that the method cannot train with."""

    @classmethod
    def plan_notes(cls, config: Any, train_images: int) -> Iterable[str]:
        """What the user should be told before a trial of this `Config` starts."""
        return ()


def encoder_of(method: Method) -> Backbone:
    return cast(Backbone, method.get_submodule(method.encoder_name))


def projector_of(method: Method) -> nn.Module:
    projector = getattr(method, "projector", None)
    return nn.Identity() if projector is None else projector
