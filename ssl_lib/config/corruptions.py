"""Which corruptions there are, and how they are grouped."""

from collections.abc import Iterable

from ssl_lib.config.declare import match_choice
from ssl_lib.errors import InputError, did_you_mean

SIDE = 224  # severities are in pixels of a picture of this size
CROP_FRACTION = 0.875  # ImageNet-C shows the centre 224 of 256
SEVERITIES = (1, 2, 3, 4, 5)

BENCHMARKS = {"c": "ImageNet-C", "3dcc": "3DCC"}
GROUPS = {  # the depth study's
    "c": {
        "noise": ("gaussian_noise", "shot_noise", "impulse_noise", "speckle_noise"),
        "blur": ("defocus_blur", "glass_blur", "motion_blur", "zoom_blur", "gaussian_blur"),
        "weather": ("snow", "frost", "fog", "brightness"),
        "digital": (
            *("contrast", "elastic_transform", "pixelate", "jpeg_compression"),
            *("spatter", "saturate"),
        ),
    },
    "3dcc": {
        "3d": (
            *("near_focus", "far_focus", "fog_3d", "flash", "xy_motion_blur", "z_motion_blur"),
            *("bit_error", "h265_crf", "h265_abr"),
        ),
        "misc": ("low_light", "iso_noise", "color_quant"),
    },
}
MEMBERS = {benchmark: sum(groups.values(), ()) for benchmark, groups in GROUPS.items()}
BENCHMARK_OF = {name: benchmark for benchmark, names in MEMBERS.items() for name in names}
NEED_DEPTH = GROUPS["3dcc"]["3d"]
FOR_TUNING = ("speckle_noise", "gaussian_blur", "spatter", "saturate")

MEANINGS = {
    "all": tuple(BENCHMARK_OF),
    "none": (),
    **MEMBERS,
    "imagenet_c": MEMBERS["c"],
    **{name: (name,) for name in BENCHMARK_OF},
    "elastic": ("elastic_transform",),
    "jpeg": ("jpeg_compression",),
}


def corruptions_named(words: Iterable[str]) -> list[str]:
    """What `eval.corruptions` stands for, in the benchmarks' own order."""
    named: set[str] = set()
    for word in words:
        if (known := match_choice(word, MEANINGS)) is None:
            hint = " Write a list as [fog, snow]." if "," in word else did_you_mean(word, MEANINGS)
            raise InputError(
                f"eval.corruptions: {word!r} is not a corruption.{hint} Allowed: all, none, c, "
                f"3dcc, or a list of {', '.join(BENCHMARK_OF)}."
            )
        named.update(MEANINGS[known])
    return [name for name in BENCHMARK_OF if name in named]
