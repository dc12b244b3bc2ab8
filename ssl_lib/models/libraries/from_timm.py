"""Any architecture that timm has."""

import json
from typing import Any

from torch import Tensor

from ssl_lib.errors import InputError, did_you_mean
from ssl_lib.models.libraries.wrapped import WrappedBackbone, as_grid, keeping


class TimmBackbone(WrappedBackbone):
    network: Any

    def build(self) -> Any:
        import timm  # here, because this import takes seconds

        name = self.timm_name or self.architecture.name
        if not timm.is_model(name):
            raise InputError(
                f"model.backbone: {name} is neither built in nor an architecture of timm's."
                f"{did_you_mean(name, timm.list_models())}"
            )
        self.arguments = dict(self.timm_arguments or json.loads(self.architecture.arguments))
        card = timm.get_pretrained_cfg(name)
        if card and card.fixed_input_size and "dynamic_img_size" not in self.arguments:
            self.arguments.setdefault("img_size", card.input_size[-1])
            try:  # most ViTs can resample their positions, and so take views of any size
                network = timm.create_model(
                    name, num_classes=0, dynamic_img_size=True, **self.arguments
                )
            except TypeError:
                pass
            else:
                self.arguments["dynamic_img_size"] = True
                return network
        return timm.create_model(name, num_classes=0, **self.arguments)

    def declared(self) -> dict[str, object]:
        card = self.network.pretrained_cfg
        embedding = getattr(self.network, "patch_embed", None)
        patch = getattr(embedding, "patch_size", None)
        if getattr(getattr(embedding, "proj", None), "stride", patch) != patch:
            patch = None  # its patches overlap, so any size will do
        side = self.arguments.get("img_size", card["input_size"][-1])
        classifiers = card.get("classifier") or ()
        return {
            "timm_name": self.architecture.name,
            "timm_arguments": self.arguments,
            "normalization": (tuple(card["mean"]), tuple(card["std"])),
            "fixed_size": side if isinstance(side, int) else side[-1],
            "patch_size": patch[0] if isinstance(patch, tuple | list) else patch,
            "classifier_keys": (classifiers,) if isinstance(classifiers, str) else (*classifiers,),
        }

    def feature_map(self, images: Tensor) -> Tensor:
        features = self.network.forward_features(images)
        if features.ndim == 3:
            return as_grid(features, images, self.size_multiple)
        is_channels_last = getattr(self.network, "output_fmt", None) == "NHWC"
        return features.permute(0, 3, 1, 2) if is_channels_last else features

    def visible_tokens(self, images: Tensor, visible: Tensor) -> Tensor:
        vit, patches = self.network, images[0, 0].numel() // self.size_multiple**2
        tokens = keeping(vit._pos_embed(vit.patch_embed(images)), visible, patches)
        return vit.norm(vit.blocks(vit.norm_pre(tokens)))
