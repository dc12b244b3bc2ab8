"""DINO: Caron et al., "Emerging Properties in Self-Supervised Vision Transformers", 2021,
arXiv:2104.14294."""

import copy
import math
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ssl_lib.augment.batch import Batch
from ssl_lib.config.declare import fraction, probability, setting
from ssl_lib.methods.base import Method
from ssl_lib.methods.ema import ema_update
from ssl_lib.methods.heads import CosineLayer, gelu_mlp

WARMEST_STABLE_TEACHER = 0.07


class Dino(Method):
    class Options(Method.Options):
        hidden_dim: int = setting(2048, "Hidden width of the projector", ge=1, le=65536)
        output_dim: int = setting(256, "Width of the embedding, the bottleneck", ge=2, le=65536)
        prototypes: int = setting(4096, "K, the outputs of the last layer", ge=2, le=2**20)
        batch_norm: bool = setting(True, "Use BN in the projector; the paper's ViTs have none")
        temperature: float = setting(0.1, "The temperature of the student's softmax", gt=0)
        teacher_temperature: float = setting(0.04, "The temperature of the teacher's softmax", gt=0)
        final_teacher_temperature: float | None = setting(
            None, "If set, the teacher's temperature moves linearly to this", gt=0
        )
        temperature_warmup: float = fraction(0.1, "Fraction of the steps that this move takes")
        momentum: float = probability(0.99, "The teacher's momentum, which rises to 1 on a cosine")
        centre_momentum: float = probability(0.9, "Momentum of the centre's moving average")
        freeze_last_layer: float = probability(
            0.01, "Fraction of the steps for which the last layer is frozen at first"
        )

    # The authors' recipe for a ResNet. Six crops of half the side have the pixels of their eight.
    defaults: ClassVar[Mapping[str, Any]] = {
        "augment.crop_min_area": 0.14,
        "augment.small_crops": 6,
        "augment.saturation": 0.2,
        "augment.blur_prob": 1.0,
        "augment.blur_prob_second": 0.1,
        "augment.solarize_prob_second": 0.2,
        "train.optimizer": "sgd",
        "train.lr": 0.03,
        "train.weight_decay": 1e-4,
        "train.warmup": 10 / 800,
    }
    encoder_name = "teacher"
    loss_scale_options = (
        *("temperature", "teacher_temperature", "final_teacher_temperature"),
        *("temperature_warmup", "prototypes"),
    )
    passes_per_view = 3.6  # 4 for a full-size view, and 3 for a small crop

    def __init__(self, backbone: nn.Module, width: int, options: Options) -> None:
        super().__init__()
        self.options = options
        self.backbone = backbone
        self.student_projector = gelu_mlp(
            width, options.hidden_dim, options.output_dim, batch_norm=options.batch_norm
        )
        self.student_last_layer = CosineLayer(options.output_dim, options.prototypes)
        # The metrics apply `projector` to the encoder's features, so it is the teacher's.
        teacher = copy.deepcopy(self.student_network).requires_grad_(False)
        self.teacher, self.projector, self.teacher_last_layer = teacher
        self.centre: Tensor = nn.Buffer(torch.zeros(options.prototypes))
        # A tensor, because a CUDA graph would keep a Python number as it was at capture.
        self.teacher_temperature: Tensor = nn.Buffer(torch.tensor(options.teacher_temperature))

    @property
    def student_network(self) -> nn.Sequential:
        return nn.Sequential(self.backbone, self.student_projector, self.student_last_layer)

    @property
    def teacher_network(self) -> nn.Sequential:
        return nn.Sequential(self.teacher, self.projector, self.teacher_last_layer)

    def forward(self, batch: Batch) -> Tensor:
        """Algorithm 1. The teacher sees the full-size views, and the student sees all."""
        # The teacher is in training mode, so its BN statistics follow its own weights.
        t = torch.stack([self.teacher_network(view) for view in batch.keys])  # (V, N, K)
        s = [self.student_network(view) for view in batch.queries]  # (N, K) each
        targets = ((t - self.centre) / self.teacher_temperature).softmax(dim=2)
        self.centre.lerp_(t.mean(dim=(0, 1)), 1 - self.options.centre_momentum)  # equation 4
        return batch.cross_loss(self.distillation, s, list(targets))

    def distillation(self, s: Tensor, targets: Tensor) -> Tensor:
        """Equation 2: −Σₖ targetₖ log pₖ, where p = softmax(s / τ)."""
        return cross_entropy(s / self.options.temperature, targets, reduction="none")

    def before_step(self, progress: float) -> None:
        first, final = self.options.teacher_temperature, self.options.final_teacher_temperature
        if final is not None:
            share = min(1, progress / self.options.temperature_warmup)
            self.teacher_temperature.fill_(first + share * (final - first))

    def after_step(self, progress: float) -> None:
        """θₜ ← λθₜ + (1 − λ)θₛ, where λ rises to 1 on a cosine."""
        momentum = 1 - (1 - self.options.momentum) * (math.cos(math.pi * progress) + 1) / 2
        ema_update(self.teacher_network, self.student_network, momentum)

    def parameter_groups(self) -> Iterable[Mapping[str, Any]]:
        def lr_scale(progress: float) -> float:
            return float(progress >= self.options.freeze_last_layer)

        return [{"params": self.student_last_layer.parameters(), "lr_scale": lr_scale}]

    @classmethod
    def plan_notes(cls, config: Any, train_images: int) -> Iterable[str]:
        for name in "teacher_temperature", "final_teacher_temperature":
            if (getattr(config.ssl.options, name) or 0) > WARMEST_STABLE_TEACHER:
                yield (
                    f"ssl.options.{name} is above {WARMEST_STABLE_TEACHER}, "
                    "where DINO's training is often unstable."
                )
