"""The image encoders that transformers has. A model's own code is never fetched or run."""

import inspect
import json
import math
from typing import Any

import torch
from torch import Tensor, nn

from ssl_lib.config.architecture import TRANSFORMERS
from ssl_lib.errors import InputError
from ssl_lib.models.libraries.wrapped import WrappedBackbone, as_grid, keeping

RESAMPLING = "interpolate_pos_encoding"  # the argument with which a ViT takes views of any size


class TransformersBackbone(WrappedBackbone):
    network: Any

    def build(self) -> Any:
        from transformers import CONFIG_MAPPING, AutoModel

        model_type = self.architecture.name.removeprefix(TRANSFORMERS)
        if model_type not in CONFIG_MAPPING:
            raise InputError(
                f"transformers has no model of the type {model_type}, and ssl-sweep runs no code "
                "that comes with weights."
            )
        config = CONFIG_MAPPING[model_type].from_dict(json.loads(self.architecture.arguments))
        network = AutoModel.from_config(config, dtype=torch.float32)
        if network.main_input_name != "pixel_values":
            raise InputError(f"A {model_type} model does not take images.")
        # This dense layer on the class token is missing from most weights, and would be random.
        if hasattr(getattr(network, "pooler", None), "dense"):
            network.pooler = None
        self.options = resampling_in(network)
        return network

    def declared(self) -> dict[str, object]:
        sizes = (getattr(self.network.config, name, None) for name in ("image_size", "patch_size"))
        side, patch = (each[-1] if isinstance(each, list | tuple) else each for each in sizes)
        return {"fixed_size": side, "patch_size": patch}

    def file_keys(self) -> dict[str, str]:
        """transformers renames some modules from one version to the next, and not their files."""
        from transformers.core_model_loading import revert_weight_conversion

        state = self.network.state_dict()
        saved = revert_weight_conversion(self.network, dict(state))
        by_address = {tensor.data_ptr(): key for key, tensor in saved.items()}
        if len(saved) != len(state) or any(x.data_ptr() not in by_address for x in state.values()):
            raise InputError("transformers rearranges this model's tensors when it saves them.")
        return {key: by_address[tensor.data_ptr()] for key, tensor in state.items()}

    def forward(self, images: Tensor) -> Tensor:
        """The model's own pooled output, or else its class token, or else its tokens' mean."""
        output = self.network(images, **self.options)
        if getattr(output, "pooler_output", None) is not None:
            return output.pooler_output.flatten(1)
        tokens = output.last_hidden_state
        if tokens.ndim == 4:
            return tokens.mean(dim=(2, 3))
        has_class_token = hasattr(getattr(self.network, "embeddings", None), "cls_token")
        return tokens[:, 0] if has_class_token else tokens.mean(dim=1)

    def feature_map(self, images: Tensor) -> Tensor:
        features = self.network(images, **self.options).last_hidden_state
        return features if features.ndim == 4 else as_grid(features, images, self.size_multiple)

    def visible_tokens(self, images: Tensor, visible: Tensor) -> Tensor:
        vit, patches = self.network, math.prod(images.shape[2:]) // self.size_multiple**2
        tokens = keeping(vit.embeddings(images, **self.options), visible, patches)
        for layer in vit.layers if hasattr(vit, "layers") else vit.encoder.layer:
            tokens = layer(tokens)
        return vit.layernorm(tokens)

    @classmethod
    def with_channels(cls, network: nn.Module, channels: int) -> Any:
        """Its embeddings check their input against a count of their own."""
        for layer in super().with_channels(network, channels).modules():
            if hasattr(layer, "num_channels") and not isinstance(layer, nn.GroupNorm):
                holds_stem = any(getattr(x, "in_channels", 0) == channels for x in layer.modules())
                layer.num_channels = channels if holds_stem else layer.num_channels
        return network


def resampling_in(network: nn.Module) -> dict[str, bool]:
    return {RESAMPLING: True} if RESAMPLING in inspect.signature(network.forward).parameters else {}
