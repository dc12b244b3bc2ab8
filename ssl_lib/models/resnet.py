"""torchvision's ResNets: He et al., 2016, arXiv:1512.03385."""

from typing import Any, ClassVar

from torch import Tensor, nn

from ssl_lib.models.backbone import Backbone, BackboneCost
from ssl_lib.models.kernels.convolution import FastConv2d

STEM_LAYERS = ("conv1", "bn1", "relu", "maxpool")
STAGE_LAYERS = ("layer1", "layer2", "layer3", "layer4")


class ResNet(Backbone):
    """It has the layers and the keys of `unoptimized()`, and computes the same, only faster."""

    stem = "conv1"
    avgpool: nn.Module
    fc: nn.Module
    last_stage_parameters: ClassVar[float]  # for the cost of fine-tuning

    def __init__(self) -> None:
        super().__init__()
        for name, layer in self.unoptimized().named_children():
            self.add_module(name, layer)
        # ReLU and max pooling commute, and after pooling there is a quarter as much to rectify.
        self.relu, self.maxpool = nn.Identity(), nn.Sequential(nn.MaxPool2d(3, 2, 1), nn.ReLU(True))
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                layer.__class__ = FastConv2d

    @classmethod
    def unoptimized(cls) -> nn.Module:
        import torchvision  # here, because planning reads `cost`, and this import takes seconds

        resnet = torchvision.models.get_model(cls.torchvision_name)
        resnet.fc = nn.Identity()
        return resnet

    def zero_residuals(self) -> None:
        """Goyal et al., arXiv:1706.02677: the last BN of each residual branch has a gain of 0."""
        for stage in map(self.get_submodule, STAGE_LAYERS):
            for block in stage.children():
                *_, last = (x for x in block.children() if isinstance(x, nn.BatchNorm2d))
                nn.init.zeros_(last.weight)

    def blocks(self) -> list[nn.Module]:
        stem = nn.Sequential(*map(self.get_submodule, STEM_LAYERS))
        return [stem, *map(self.get_submodule, STAGE_LAYERS)]

    def feature_map(self, images: Tensor) -> Tensor:
        for name in *STEM_LAYERS, *STAGE_LAYERS:
            images = getattr(self, name)(images)
        return images

    def forward(self, images: Tensor) -> Tensor:
        pooled = self.avgpool(self.feature_map(images))
        return self.fc(pooled.flatten(1))

    @classmethod
    def for_inference(cls, channels: int) -> Any:
        return cls.with_channels(cls.unoptimized(), channels)


class ResNet18(ResNet):
    timm_name = torchvision_name = "resnet18"
    width = 512
    cost = BackboneCost(parameters=11.2e6, flops_per_pixel=72e3, activation_bytes_per_pixel=450)
    last_stage_parameters = 8.4e6


class ResNet34(ResNet):
    timm_name = torchvision_name = "resnet34"
    width = 512
    cost = BackboneCost(parameters=21.3e6, flops_per_pixel=146e3, activation_bytes_per_pixel=650)
    last_stage_parameters = 13.1e6


class ResNet50(ResNet):
    timm_name = torchvision_name = "resnet50"
    width = 2048
    cost = BackboneCost(parameters=23.5e6, flops_per_pixel=163e3, activation_bytes_per_pixel=1750)
    last_stage_parameters = 15e6
