"""A ViT of 140,000 parameters, for trying out a sweep quickly. It is too small for real use."""

from ssl_lib.config.architecture import Architecture
from ssl_lib.models.libraries.from_timm import TimmBackbone
from ssl_lib.models.libraries.inspection import inspect


class TinyTransformer(TimmBackbone):
    architecture = Architecture(
        "vit_tiny_patch16_224",
        '{"img_size": 16, "patch_size": 4, "embed_dim": 64, "depth": 3, "num_heads": 4,'
        ' "global_pool": "avg", "fc_norm": false}',
    )


inspect(TinyTransformer)
