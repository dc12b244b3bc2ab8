"""Eight-bit colour, standardised with ImageNet's mean and standard deviation."""

from ssl_lib.data.inputs.base import Input

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

RGB = Input(
    "rgb",
    dtype="u1",
    max_value=255,
    mean=IMAGENET_MEAN,
    std=IMAGENET_STD,
    is_colour=True,
)
