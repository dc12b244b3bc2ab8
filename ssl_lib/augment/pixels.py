"""Brings pixels to the scale that the network sees."""

from torch import Tensor

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def normalize(view: Tensor) -> Tensor:
    """Standardises RGB in place. Depth stays in [0, 1], so that dropped depth is exactly 0."""
    for channel in range(3):  # by numbers, since a tensor of them would have to be uploaded
        view[:, channel].sub_(IMAGENET_MEAN[channel]).div_(IMAGENET_STD[channel])
    return view
