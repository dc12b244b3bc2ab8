"""Distillation without labels: the student learns to give a frozen teacher's features.

A linear head maps the student's features to the teacher's width, and the loss is 1 − cosine.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from torch import Tensor, nn, stack

from ssl_lib.augment.batch import Batch
from ssl_lib.config.declare import setting
from ssl_lib.errors import error_context
from ssl_lib.methods.base import Method
from ssl_lib.methods.losses import negative_cosine
from ssl_lib.methods.teacher import LiveTeacher
from ssl_lib.models.backbone import Backbone
from ssl_lib.pretrained.frozen import find_encoder


class Distill(Method):
    class Options(Method.Options):
        teacher: str = setting("facebook/dinov2-small", "The frozen ENCODER to learn from")
        teacher_mode: Literal["cached", "live"] = setting(
            "cached",
            "`cached` embeds each whole image once, for all trials; `live` embeds every view",
        )

    defaults: ClassVar[Mapping[str, Any]] = {
        "ssl.num_views": 1,
        # A cached target is of the whole image, so a view must still show much of it.
        "augment.crop_min_area": 0.3,
        "augment.jitter_prob": 0.0,
        "augment.greyscale_prob": 0.0,
        "augment.blur_prob": 0.0,
        "augment.blur_prob_second": None,
        "train.optimizer": "adamw",
        "train.lr": 3e-3,
        "train.scale_lr_by_batch": False,
        "train.weight_decay": 0.05,
        "train.warmup": 0.1,
        # The teacher holds the student on course, so a pretrained ResNet needs no protection.
        "train.backbone_lr_scale": 1.0,
        "train.clip_grad": None,
        "model.freeze_bn": False,
    }
    min_views = 1
    encoder_options = ("teacher",)
    loss_scale_options = ("teacher", "teacher_mode")
    passes_per_view = 3

    def __init__(self, backbone: Backbone, width: int, options: Options) -> None:
        super().__init__()
        self.backbone = backbone
        with error_context("ssl.options.teacher"):
            teacher = find_encoder(options.teacher)
            self.teacher = (
                LiveTeacher(teacher, backbone) if options.teacher_mode == "live" else None
            )
        self.projector = nn.Linear(width, teacher.architecture.load().width)
        # From nearly zero, so that the backbone is not pulled along random directions at first.
        self.projector.weight.data.mul_(0.01)

    @classmethod
    def stages_for(cls, options: Options) -> tuple[str, ...]:
        return ("features",) if options.teacher_mode == "cached" else ()

    def forward(self, batch: Batch) -> Tensor:
        # A live teacher sees the student's own views, and a small crop learns from one of those.
        targets = [*map(self.teacher, batch.keys)] if self.teacher else [batch.cached["features"]]
        losses = [
            batch.view_loss(view, negative_cosine, self.embed(query), targets[view % len(targets)])
            for view, query in enumerate(batch.queries)
        ]
        return 1 + stack(losses).mean()

    def embed(self, view: Tensor) -> Tensor:
        return self.projector(self.backbone(view))  # (N, the teacher's width)
