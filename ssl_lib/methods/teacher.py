"""A frozen encoder that is run on a student's views."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from ssl_lib.data.inputs.base import InputLayout, standardize
from ssl_lib.data.inputs.rgb import RGB
from ssl_lib.errors import InputError
from ssl_lib.models.backbone import Backbone, make_backbone
from ssl_lib.pretrained.frozen import FrozenEncoder


class LiveTeacher(nn.Module):
    """It is left out of checkpoints, since it never changes and may be far larger than the rest."""

    def __init__(self, encoder: FrozenEncoder, student: Backbone) -> None:
        super().__init__()
        if encoder.channels != RGB.channels:
            raise InputError("A live teacher takes RGB alone. Export this one with --rgb.")
        if student.bands != RGB.channels:
            raise InputError(
                f"A live teacher takes RGB, and the views have {student.bands} bands. With "
                "ssl.options.teacher_mode=cached it is given the first three."
            )
        stored, self.size = encoder.read(), encoder.preprocessing.crop_size
        with torch.random.fork_rng([]):  # so that the student's head is that of a cached trial
            self.network = make_backbone(encoder.architecture, RGB.channels)
        self.network.load_state_dict(self.network.from_stored(stored.tensors))
        self.network.requires_grad_(False).eval()
        # These take a view from the student's normalisation to the teacher's in one step.
        ours, theirs = (
            InputLayout((RGB,)).with_colour_statistics(student.normalization),
            stored.inputs,
        )
        self.mean = [(t - m) / s for t, m, s in zip(theirs.mean, ours.mean, ours.std, strict=True)]
        self.std = [t / s for t, s in zip(theirs.std, ours.std, strict=True)]

    @torch.no_grad()
    def forward(self, view: Tensor) -> Tensor:
        resized = interpolate(view[:, : RGB.channels], self.size, mode="bilinear", antialias=True)
        return self.network(standardize(resized, self.mean, self.std))

    def train(self, mode: bool = True) -> "LiveTeacher":
        return super().train(False)

    def state_dict(self, *arguments: Any, destination: Any = None, **options: Any) -> Any:
        return {} if destination is None else destination
