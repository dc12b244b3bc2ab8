"""From scientific images and a table to an export, and on to new images."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image

import ssl_lib
from ssl_lib.caches.shards import open_cache
from ssl_lib.config.pixel_format import PixelFormat
from ssl_lib.encoders.final_evaluator import FinalEvaluator
from ssl_lib.io.storage import Folder
from ssl_lib.models.initial_weights import find_initial_weights
from ssl_lib.train.build import make_method
from sweep.planning.request import Request
from tests.support.downloads import write_timm
from tests.support.samples import (
    SHRUNK,
    TINY,
    as_options,
    batch_of,
    cached,
    invoke,
    sweep_here,
    trial_of,
    write,
)
from tests.support.scientific import dicom, grey, picture, png, tile, write_set

COUNT = 24


def bands_of(number, bands=13):
    return picture(number, bands).astype(np.uint16) * np.arange(1, bands + 1, dtype=np.uint16) + 100


def write_tiles(root, bands=13):
    for number in range(COUNT):
        write(root / f"{number}.tif", tile(bands_of(number, bands)))
    rows = (f"{n},{('crop', 'lake')[n % 2]},scene{n // 4}\n" for n in range(COUNT))
    write(root / "metadata.csv", ("id,label,scene\n" + "".join(rows)).encode())
    return root


@pytest.fixture(scope="module")
def swept(tmp_path_factory, tiny_dpt):
    """A pretrained network learns from a teacher on 13 bands and depth, in groups."""
    root = tmp_path_factory.mktemp("swept")
    download, tiles = str(write_timm(root / "download")), write_tiles(root / "tiles")
    settings = {k: v for k, v in TINY.items() if not k.startswith(("ssl.", "model."))}
    settings |= {"data.bands": "all", "data.group_column": "scene", "train.precision": "fp32"}
    settings |= {"depth.channel": True, "depth.model": str(tiny_dpt), "depth.input_size": 64}
    settings |= {"ssl.method": "distill", "ssl.options.teacher": download, "model.init": download}
    space = {"references": [download], "config": settings | {"eval.seeds": 0}}
    file = write(root / "space.yaml", json.dumps(space).encode())
    request = Request(file, tiles, root / "out", root / "cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WANDB_MODE", "disabled")
        summary = sweep_here(request)
    return SimpleNamespace(**vars(request), summary=summary, trained=settings, download=download)


def exported(swept, to, trial, *options):
    assert invoke("export", swept.out, "--to", to, "--trial", trial, *options).exit_code == 0
    return to


def embedded(encoder, data, to, *options):
    result = invoke("embed", encoder, "--data", data, "--to", to, "--overwrite", *options)
    assert result.exit_code == 0, result.output
    return pd.read_parquet(to).set_index("path")


def test_the_sweeps_folder_says_what_the_data_was(swept):
    data, splits = swept.summary["data"], pd.read_parquet(swept.out / "splits.parquet")
    assert data["class_counts"] == {"crop": 8, "lake": 8}
    assert data["pixels"]["high"] == [100 + 255 * band for band in range(1, 14)]
    assert splits.groupby("group").split.nunique().tolist() == [1] * 6
    assert "13 bands at 16 bits" in (swept.out / "report.html").read_text()


def test_the_export_embeds_new_images_as_the_sweep_did(swept, tmp_path):
    export = exported(swept, tmp_path / "export", "0000")
    catalog = cached(swept.data, open_cache(swept.cache), swept.trained | {"model.backbone": None})
    folder, cpu = Folder(str(swept.out / "trials/0000")), torch.device("cpu")
    evaluator = FinalEvaluator(catalog.config, catalog.cached_dataset(), folder, cpu)
    expected = torch.cat([*evaluator.features(catalog.cached_test(), "estimated")])
    names = [item.name for item in catalog.split()[0].test]

    table = embedded(export, swept.data, tmp_path / "features.parquet").loc[names]
    alone = torch.cat([ssl_lib.load_encoder(export).embed(swept.data / x) for x in names])
    for features in torch.tensor(np.stack(table.embedding)), alone:
        torch.testing.assert_close(features, expected, atol=2e-3, rtol=2e-3)
    number = int(names[0].removesuffix(".tif"))
    assert table.iloc[0].label == ("crop", "lake")[number % 2]
    assert table.iloc[0].group == f"scene{number // 4}" and table.split.isna().all()


def test_the_export_loads_in_timm_and_refuses_other_images(swept, photos, tmp_path):
    export = exported(swept, tmp_path / "export", "0000", "--rgb")
    pixels, model = torch.randn(2, 13, 16, 16), timm.create_model(f"local-dir:{export}", True)
    torch.testing.assert_close(model.eval()(pixels), ssl_lib.load_encoder(export)(pixels))
    result = invoke("embed", export, "--data", photos, "--to", tmp_path / "x.parquet")
    assert result.exit_code == 2 and "takes 13 bands at 16 bits, but train/cat/0" in result.output


def test_a_download_is_exported_with_the_bands_and_the_scale_that_it_saw(swept, tmp_path):
    export = exported(swept, tmp_path / "export", f"reference:{swept.download}")
    ours = ssl_lib.load_encoder(export).embed(swept.data / "3.tif")
    twin = Image.fromarray(picture(3, 13)[..., :3])
    torch.testing.assert_close(ours, ssl_lib.load_encoder(swept.download).embed(twin))


def test_a_download_embeds_deep_images_as_it_does_their_twins(swept, tmp_path):
    twins = write_set(tmp_path / "twins/train", lambda n: png(grey(n)))
    deep = write_set(tmp_path / "deep/train", lambda n: dicom(grey(n) * np.uint16(16)), ".dcm")
    ours, theirs = (
        embedded(swept.download, x.parent, tmp_path / "x.parquet") for x in (deep, twins)
    )
    assert np.array_equal(np.stack(ours.embedding), np.stack(theirs.embedding))
    assert ours.loc["train/dog/1.dcm", ["label", "split"]].tolist() == ["dog", "train"]
    from_python = ssl_lib.load_encoder(swept.download).embed(deep.parent / x for x in ours.index)
    assert np.allclose(from_python, np.stack(theirs.embedding), atol=1e-4)


@pytest.mark.parametrize("bands", [2, 6])
def test_a_pretrained_stem_is_shared_out_among_the_bands(bands, swept):
    weights = find_initial_weights(swept.download)
    config = ssl_lib.make_config({"model.init": swept.download})
    wider = config.with_pixels(PixelFormat(bands, has_colour=False))
    rgb, ours = (make_method(x, weights).backbone for x in (config, wider))
    theirs, adapted = (each.get_parameter(f"{rgb.stem}.weight") for each in (rgb, ours))
    torch.testing.assert_close(adapted, theirs.repeat(1, 2, 1, 1)[:, :bands] * 3 / bands)


@pytest.mark.parametrize("method", ["byol", "mae"])
def test_a_trial_learns_from_every_band(method, tmp_path, cache, device):
    settings = {"data.bands": "all", "ssl.method": method, "train.epochs": 1}
    settings |= {"augment.rotation": 30, "augment.extra": "random_erasing"} | SHRUNK.get(method, {})
    trial = trial_of(write_tiles(tmp_path / "tiles", 5), cache, tmp_path / "out", settings, device)
    stem = (backbone := trial.trainer.method.backbone).get_parameter(f"{backbone.stem}.weight")
    before = stem.detach().clone()
    list(trial.run())
    assert (stem - before).abs().amax(dim=(0, 2, 3)).gt(0).tolist() == [True] * 5


@pytest.mark.parametrize(("is_rgb", "changed"), [(True, [1, 1, 1, 0]), (False, [0, 0, 0, 0])])
def test_colour_changes_touch_only_colour(is_rgb, changed, tmp_path, cache):
    root = write_set(tmp_path / "set", lambda n: (png if is_rgb else tile)(picture(n, 4)))

    def view(probability):
        names = "jitter_prob", "greyscale_prob", "solarize_prob"
        settings = {f"augment.{name}": probability for name in names} | {"data.bands": "all"}
        return batch_of(trial_of(root, cache, tmp_path / "out", settings), range(4)).keys[0]

    assert (view(0) != view(1)).any(dim=(0, 2, 3)).tolist() == changed


def test_the_plan_describes_the_data_and_preview_shows_each_band(tmp_path):
    tiles, space = write_tiles(tmp_path / "tiles"), write(tmp_path / "space.yaml", b"name: x")
    write(tiles / "\x1b[2J.tif", b"")
    paths = "--data", tiles, "--cache", tmp_path / "cache", "--out", tmp_path / "out"
    options = *paths, *as_options(TINY | {"data.bands": "all"})
    assert invoke("preview", space, *options).exit_code == 0
    assert Image.open(tmp_path / "out/preview.png").width > 13 * 128
    output = invoke("run", space, *options, "--dry-run").output
    assert "crop (10), lake (10)" in output and "100 to 3415 in band 13" in output
    assert "its column scene is not used; data.group_column" in output
    assert "\\x1b[2J.tif" in output and "\x1b[2J" not in output

    (tiles / "metadata.csv").rename(tiles / "labels.csv")
    result = invoke("run", space, *options, "--set", "metric=knn_top1", "--dry-run")
    assert result.exit_code == 2 and "not used: labels.csv" in result.output


def test_images_in_other_units_are_not_flattened_in_silence(swept, tmp_path, caplog):
    export = exported(swept, tmp_path / "export", "0000")
    file = write(tmp_path / "new/0.tif", tile((bands_of(0) / 10_000).astype(np.float32)))
    result = invoke("embed", export, "--data", file, "--to", tmp_path / "a.parquet")
    assert result.exit_code == 2 and "100% of the values" in " ".join(result.output.split())
    assert len(embedded(export, file, tmp_path / "a.parquet", "--set", "data.range=[0, 1]")) == 1
    ssl_lib.load_encoder(export).embed(file)
    assert "outside that scale" in caplog.text
