"""Tiny models with random weights, saved by timm and transformers as their makers would."""

import timm
import torch


def write_timm(folder, name="test_efficientnet", side=32, like_imagenet=False, **arguments):
    """With a classifier, and by default with a mean and a deviation that are not ImageNet's."""
    card = {"input_size": (3, side, side)}
    card |= {} if like_imagenet else {"mean": (0.4, 0.5, 0.6), "std": (0.3, 0.2, 0.1)}
    card |= {"crop_pct": 0.8, "interpolation": "bicubic"}
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        model = timm.create_model(name, num_classes=7, pretrained_cfg_overlay=card, **arguments)
        for _ in range(30):  # so that BN's statistics keep the features from vanishing
            with torch.no_grad():
                model(torch.randn(4, 3, side, side))
    timm.models._hub.save_for_hf(model, folder, model_args=arguments, safe_serialization=True)
    return folder


def write_transformers(folder, kind):
    import transformers as hf

    vit = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    vit |= {"image_size": 32, "patch_size": 8, "intermediate_size": 16}
    side = {"height": 32, "width": 32}
    torch.manual_seed(0)
    if kind == "dinov2":
        model = hf.Dinov2Model(hf.Dinov2Config(**vit))
        processor = hf.BitImageProcessor(size={"shortest_edge": 40}, crop_size=side)
    elif kind == "vit":
        model = hf.ViTForImageClassification(hf.ViTConfig(**vit))
        processor = hf.ViTImageProcessor(size=side)
    elif kind == "clip":
        text = {k: v for k, v in vit.items() if k not in ("image_size", "patch_size")}
        model = hf.CLIPModel(hf.CLIPConfig(vision_config=vit, text_config=text))
        processor = hf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=side)
    else:
        config = hf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
        model = hf.ResNetForImageClassification(config)
        processor = hf.ConvNextImageProcessor(size={"shortest_edge": 32})
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


@torch.no_grad()
def features_by_library(name, images, side=None):
    """What someone would compute with no code of ours. `side` replaces timm's own size."""
    import transformers as hf

    config, _ = hf.PreTrainedConfig.get_config_dict(str(name))
    if "architecture" in config:
        source = "local-dir" if str(name).startswith("/") else "hf-hub"
        model = timm.create_model(f"{source}:{name}", pretrained=True, num_classes=0).eval()
        card = timm.data.resolve_model_data_config(model)
        card |= {"input_size": (3, side, side)} if side else {}
        return model(torch.stack([*map(timm.data.create_transform(**card), images)]))
    pixels = hf.AutoImageProcessor.from_pretrained(name)(images, return_tensors="pt").pixel_values
    if config["model_type"] == "vit":
        model = hf.AutoModel.from_pretrained(name, add_pooling_layer=False)
        return model(pixels, interpolate_pos_encoding=True).last_hidden_state[:, 0]
    model = hf.AutoModel.from_pretrained(name)
    return getattr(model, "vision_model", model)(pixels).pooler_output.flatten(1)
