"""The user's own network: `FILE.py:FUNCTION`, where the function takes nothing and returns it."""

from torch import Tensor, nn

from ssl_lib.config.user_code import run_file, user_code_errors
from ssl_lib.errors import InputError, did_you_mean
from ssl_lib.models.libraries.wrapped import WrappedBackbone

SETTING = "model.backbone"


class OwnBackbone(WrappedBackbone):
    def build(self) -> nn.Module:
        file, _, wanted = self.architecture.name.rpartition(":")
        members = vars(run_file(file, self.architecture.source, SETTING))
        functions = {name: each for name, each in members.items() if callable(each)}
        if wanted not in functions:
            raise InputError(
                f"{SETTING}: {file} has no function named {wanted}."
                f"{did_you_mean(wanted, functions)}"
            )
        with user_code_errors(file, SETTING):
            network = functions[wanted]()
        if not isinstance(network, nn.Module):
            raise InputError(
                f"{SETTING}: {wanted}() must return an nn.Module, not a {type(network).__name__}."
            )
        return network

    def declared(self) -> dict[str, object]:
        mean, std, side, patch = (
            getattr(self.network, name, None)
            for name in ("image_mean", "image_std", "image_size", "patch_size")
        )
        given = mean is not None and std is not None
        statistics = tuple(tuple(map(float, each or ())) for each in (mean, std)) if given else None
        return {"normalization": statistics, "fixed_size": side, "patch_size": patch}

    def feature_map(self, images: Tensor) -> Tensor:
        if not callable(method := getattr(self.network, "forward_features", None)):
            raise InputError(f"{SETTING}: a grid of features needs a method forward_features.")
        return method(images)
