"""The families of DPT, tiny and random, against transformers' own processor and post-processing."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers as hf

from ssl_lib import InputError, load_encoder
from ssl_lib.caches.stages.dpt_depth import DptStage
from ssl_lib.data.decode import unit_range
from ssl_lib.geometry.dpt import Dpt, as_disparity
from ssl_lib.geometry.dpt_weights import find_weights, output_of
from ssl_lib.io import checkpoint
from ssl_lib.io.digests import digest
from ssl_lib.io.hashes import hash_file
from ssl_lib.io.storage import Folder
from sweep.planning.request import Request
from tests.support.samples import TINY, catalog_of, photo, sweep_here, trial_of, write

CPU = torch.device("cpu")
VIT = {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2}
NECK = {"neck_hidden_sizes": [8, 8, 16, 16], "fusion_hidden_size": 16, "initializer_range": 0.15}
# As in transformers' script that made facebook/dpt-dinov2-*.
DINOV2_PROCESSOR = {
    **{"do_resize": False, "do_rescale": False, "do_pad": True, "size_divisor": 14},
    **{"image_mean": [123.675, 116.28, 103.53], "image_std": [58.395, 57.12, 57.375]},
}


def write_dpt(folder, config, processor):
    torch.manual_seed(0)
    model = hf.DPTForDepthEstimation(config)
    model.head.head[-2].weight.data.abs_()  # so that the last ReLU passes something
    model.save_pretrained(folder)
    hf.DPTImageProcessor(**processor).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def dinov2(tmp_path_factory):
    backbone = hf.Dinov2Config(
        **VIT, out_indices=[1, 2, 3, 4], apply_layernorm=False, reshape_hidden_states=False
    )
    backbone.initializer_range = 0.15
    config = hf.DPTConfig(backbone_config=backbone, use_bias_in_fusion_residual=False, **NECK)
    return write_dpt(tmp_path_factory.mktemp("dinov2"), config, DINOV2_PROCESSOR)


def changed(folder, to, file, **settings):
    path = shutil.copytree(folder, to) / file
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    return to


def images(side):
    return [photo(n, (side, side)) for n in range(2)]


def our_maps(folder, side):
    return Dpt(find_weights(str(folder)), CPU)(np.stack(images(side)))


@torch.no_grad()
def their_outputs(folder, side):
    processor = hf.DPTImageProcessor.from_pretrained(folder)
    batch = processor(images(side), size={"height": side, "width": side}, return_tensors="pt")
    return processor, hf.DPTForDepthEstimation.from_pretrained(folder)(**batch)


def test_dinov2_gets_its_own_input_and_its_distance_becomes_disparity(dinov2, device):
    processor, outputs = their_outputs(dinov2, 64)
    distances = [x.clip(np.quantile(x[x > 0], 0.005)) for x in outputs.predicted_depth.numpy()]
    outputs.predicted_depth = 1 / torch.tensor(np.stack(distances))
    padded = processor.post_process_depth_estimation(outputs, [(70, 70)] * 2)
    theirs = np.stack([each["predicted_depth"][3:-3, 3:-3] for each in padded])
    dpt = Dpt(find_weights(str(dinov2)), device)
    dpt.precision = "fp32"
    np.testing.assert_allclose(dpt(np.stack(images(64))), theirs, atol=0.01 * np.ptp(theirs))


def test_a_distance_of_zero_does_not_flatten_the_map():
    distance = torch.linspace(2, 4, 1024).view(32, 32)
    true = unit_range(1 / distance.numpy())
    distance[0, :2] = torch.tensor([0, 1e-4])
    disparity, blank = as_disparity(torch.stack([distance, 0 * distance])).numpy()
    np.testing.assert_allclose(unit_range(disparity), true, atol=0.02)
    assert np.isfinite(blank).all()


@pytest.mark.parametrize(
    "settings",
    [{}, {"rescale_factor": 1 / 127.5}, {"do_normalize": False}, {"ensure_multiple_of": 96}],
    ids=str,
)
def test_the_processors_settings_are_followed(settings, tiny_dpt, tmp_path):
    folder = changed(tiny_dpt, tmp_path / "dpt", "preprocessor_config.json", **settings)
    dpt = Dpt(weights := find_weights(str(folder)), CPU)
    dpt.precision, theirs = "fp32", their_outputs(folder, 64)[1].predicted_depth.numpy()
    np.testing.assert_allclose(dpt(np.stack(images(64))), theirs, atol=0.03 * np.ptp(theirs))
    assert (weights.revision == weights.commit) == (not settings)


def test_hybrid_dpt_takes_any_size(tmp_path):
    stages = {"depths": [1, 1, 1], "hidden_sizes": [16, 32, 64], "embedding_size": 8}
    bit = {"model_type": "bit", "global_padding": "same", "layer_type": "bottleneck", **stages}
    bit |= {"out_features": ["stage1", "stage2", "stage3"], "embedding_dynamic_padding": True}
    config = hf.DPTConfig(
        **VIT | NECK | {"neck_hidden_sizes": [16, 32, 16, 16], "intermediate_size": 16},
        **{"is_hybrid": True, "image_size": 64, "backbone_featmap_shape": [1, 64, 4, 4]},
        **{"backbone_out_indices": [0, 1, 2, 3], "reassemble_factors": [1, 1, 1, 0.5]},
        backbone_config=bit | {"num_groups": 2},
    )
    dpt = Dpt(find_weights(str(write_dpt(tmp_path, config, {}))), CPU)
    dpt.precision, model = "fp32", hf.DPTForDepthEstimation.from_pretrained(tmp_path)
    for side in 64, 96:
        model.dpt.embeddings.image_size = side, side  # it then resizes its positions by itself
        batch = hf.DPTImageProcessor(do_resize=False)(images(side), return_tensors="pt")
        theirs = model(**batch).predicted_depth.detach().numpy()
        np.testing.assert_allclose(dpt(np.stack(images(side))), theirs, atol=1e-3 * np.ptp(theirs))


def test_what_a_model_predicts_is_known_or_stated_or_else_said_to_be_assumed(
    dinov2, tiny_dpt, photos, cache, tmp_path
):
    def found(folder):
        settings = {"depth.channel": True, "depth.model": folder}
        catalog = catalog_of(photos, cache, settings)
        return catalog.depth.weights.usage.gives_distance, " ".join(catalog.notes)

    for folder, is_distance, word in (dinov2, True, "distance"), (tiny_dpt, False, "disparity"):
        assert found(folder)[0] == is_distance and f"taken for {word}" in found(folder)[1]
        kind = "relative" if is_distance else "metric"
        stated = changed(folder, tmp_path / word, "config.json", depth_estimation_type=kind)
        assert found(stated) == (not is_distance, "")
    with pytest.raises(InputError, match="must be relative or metric"):
        found(changed(dinov2, tmp_path / "wrong", "config.json", depth_estimation_type="far"))
    config = json.loads((dinov2 / "config.json").read_text())
    assert output_of(config, "facebook/dpt-dinov2-small-nyu") == (True, "")
    assert output_of({"backbone_config": None}, "Intel/dpt-large") == (False, "")


def released_revision(folder):
    return digest([hash_file(str(file)) for file in sorted(folder.iterdir())])


def test_only_wrong_maps_of_the_release_are_left_behind(dinov2, tiny_dpt, cache):
    for folder in dinov2, tiny_dpt:
        released = {"source": "dpt", "revision": released_revision(folder), "input_size": 64}
        stage = DptStage.of(cache, find_weights(str(folder)), 64)
        assert (stage.shards == DptStage.shards_in(cache, released)) == (folder == tiny_dpt)


def test_an_encoder_gets_the_depth_that_it_was_trained_on(dinov2, photos, cache, tmp_path, caplog):
    settings = {"depth.channel": True, "depth.model": dinov2, "depth.input_size": 64}
    trial = trial_of(photos, cache, tmp_path / "new", settings | {"train.epochs": 1})
    list(trial.run())
    load_encoder(tmp_path / "new").embed(photo(1))
    assert not caplog.text

    tensors, metadata = checkpoint.load(Folder(str(tmp_path / "new")), "best.safetensors")
    metadata["depth_revision"] = released_revision(dinov2)
    checkpoint.save(Folder(str(tmp_path / "old")), "best.safetensors", tensors, metadata)
    dpt = Dpt(load_encoder(tmp_path / "old").dpt_weights, CPU)
    assert "trained on the wrong depth" in caplog.text
    dpt.precision, pictures = "fp32", np.stack(images(64))
    pixels = (torch.tensor(pictures).permute(0, 3, 1, 2) / 255 - dpt.mean) / dpt.std
    released = hf.DPTForDepthEstimation.from_pretrained(dinov2)(pixels).predicted_depth.detach()
    np.testing.assert_allclose(dpt(pictures), released, rtol=1e-4)


def test_damaged_weights_are_named(tiny_dpt, tmp_path):
    weights = shutil.copytree(tiny_dpt, tmp_path / "dpt") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:100])
    with pytest.raises(InputError, match=r"depth\.model: .*dpt cannot be loaded"):
        our_maps(weights.parent, 64)


@pytest.mark.slow
def test_a_sweep_on_wrong_maps_is_not_carried_on(dinov2, photos, tmp_path, monkeypatch):
    space = write(tmp_path / "one.yaml", b"parameters: {train.lr: {values: [0.1]}}")
    settings = {"depth.channel": True, "depth.model": str(dinov2), "depth.input_size": 32}
    settings |= TINY | {"train.epochs": 1, "eval.finalists": 0}
    places = {"out": tmp_path / "out", "cache": tmp_path / "cache"}
    with monkeypatch.context() as as_released:
        as_released.setattr("ssl_lib.geometry.dpt_weights.CORRECTED", "")
        sweep_here(Request(space, photos, **places, settings=settings))
    with pytest.raises(InputError, match="trained on the wrong depth"):
        sweep_here(Request(space, photos, **places, settings=settings))
