"""What leaves a sweep: `export`, `load_encoder` and `embed`, and transfer within the sweep."""

import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import safetensors.torch
import timm
import torch
import torchvision
from PIL import Image

import ssl_lib
from ssl_lib.caches.shards import open_cache
from ssl_lib.encoders.final_evaluator import FinalEvaluator
from ssl_lib.io.storage import Folder
from sweep.planning.request import Request
from tests.support.samples import (
    TINY,
    cached,
    encoded,
    invoke,
    photo,
    sweep_here,
    write,
    write_photos,
)

TRANSFER = {"detect": "scenes", "semantic": "scenes", "steps": 1, "limit": 2, "size": 32}


@pytest.fixture(scope="module")
def swept(tmp_path_factory, tiny_dpt):
    """Two trials with estimated depth, on photos that are not square."""
    root = tmp_path_factory.mktemp("swept")
    photos = write_photos(root / "photos", {"train/a": 10, "train/b": 10, "val/a": 2, "val/b": 2})
    depth = {"depth.channel": True, "depth.model": str(tiny_dpt), "depth.input_size": 64}
    settings = TINY | depth | {"train.epochs": 1, "train.precision": "fp32"}
    settings["model.backbone"] = "resnet18"  # which torchvision and timm both have
    space = {
        "name": "<b>*mine*",
        "parameters": {"depth.dropout": {"values": [0.1, 0.6]}},
        "config": settings | {"eval": {"seeds": 2, "probe_epochs": 1}, "transfer": TRANSFER},
        "baseline": {"depth.channel": False},
    }
    file = write(root / "space.yaml", json.dumps(space).encode())
    request = Request(file, photos, root / "out", root / "cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WANDB_MODE", "disabled")
        best = sweep_here(request)["best"]["trial"]
        yield SimpleNamespace(**vars(request), best=best, request=request, trained=settings)


def exported(swept, to, *options):
    result = invoke("export", swept.out, "--to", to, *options)
    assert result.exit_code == 0, result.output
    return to


def test_stock_resnets_from_an_rgb_export_are_ours_with_depth_set_to_zero(swept, tmp_path):
    folder = exported(swept, tmp_path, "--rgb")
    stock = torchvision.models.resnet18()
    stock.fc = torch.nn.Identity()
    stock.load_state_dict(safetensors.torch.load_file(folder / "model.safetensors"))
    pixels, ours = torch.randn(3, 4, 48, 48), ssl_lib.load_encoder(swept.out)
    with_depth = ours(pixels)
    pixels[:, 3] = 0
    assert not torch.allclose(ours(pixels), with_depth, atol=1e-3)
    of_timm = timm.create_model(f"local-dir:{folder}", pretrained=True)
    for resnet in stock, of_timm, ssl_lib.load_encoder(folder):
        torch.testing.assert_close(resnet.eval()(pixels[:, :3]), ours(pixels))
    assert timm.data.resolve_model_data_config(of_timm)["input_size"] == (3, 16, 16)


@pytest.mark.parametrize("options", [(), ("--rgb",)])
def test_the_cards_code_runs_and_it_says_whose_figures_it_has(
    options, swept, tmp_path, monkeypatch
):
    card = (exported(swept, tmp_path / "THIS_FOLDER", *options) / "README.md").read_text()
    monkeypatch.chdir(tmp_path)
    photo("new").save("photo.jpg")
    names = {}
    for block in card.split("```python")[1:]:
        exec(block.partition("```")[0], names)
    pixels = torch.randn(2, 3 if options else 4, 32, 32)
    torch.testing.assert_close(
        names["model"].eval()(pixels), ssl_lib.load_encoder("THIS_FOLDER")(pixels)
    )
    assert names["features"].shape == (1, 512) and r"\<b\>\*mine\*" in card
    assert "not of these weights" in card and "Detection (scenes): AP" in card
    assert ("measured with depth" in card) == bool(options)


def test_export_overwrites_only_when_told_to(swept, tmp_path):
    write(tmp_path / "README.md", b"mine")
    result = invoke("export", swept.out, "--to", tmp_path)
    assert result.exit_code == 2 and "--overwrite" in result.output
    assert [(x.name, x.read_bytes()) for x in tmp_path.iterdir()] == [("README.md", b"mine")]
    other = 1 - int(swept.best)
    exported(swept, tmp_path, "--overwrite", "--trial", other)
    ours, theirs = (ssl_lib.load_encoder(x) for x in (tmp_path, swept.out / f"trials/000{other}"))
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)
    for arguments, message in (
        ((swept.out, "--trial", 7), "does not exist"),
        ((tmp_path,), "not a sweep"),
    ):
        result = invoke("export", *arguments, "--to", tmp_path / "new")
        assert result.exit_code == 2 and message in result.output


def test_new_images_get_the_features_that_evaluation_gave_them(swept, tmp_path):
    catalog = cached(swept.data, open_cache(swept.cache), swept.trained)
    trial = Folder(str(swept.out / "trials" / swept.best))
    evaluator = FinalEvaluator(catalog.config, catalog.cached_dataset(), trial, torch.device("cpu"))
    expected, names = (
        evaluator.encoder.of_centres(evaluator.train),
        [x.name for x in catalog.split()[0].train],
    )
    encoder = ssl_lib.load_encoder(swept.out).train()
    ours = encoder.embed([swept.data / name for name in names])
    torch.testing.assert_close(ours, expected, rtol=0.01, atol=0.01)
    torch.testing.assert_close(
        encoder.embed(Image.open(swept.data / names[0])), ours[:1], rtol=0.01, atol=0.01
    )

    code = "import sys; from sweep.cli import app; app(standalone_mode=False)"
    code += "; assert 'ray' not in sys.modules"
    options = "embed", swept.out, "--data", swept.data, "--to", tmp_path / "e.parquet"
    subprocess.run([sys.executable, "-c", code, *options], check=True)
    table = pd.read_parquet(tmp_path / "e.parquet").set_index("path")["embedding"]
    assert len(table) == 24
    np.testing.assert_allclose(np.stack(table[names]), expected, rtol=0.01, atol=0.01)


def test_embed_takes_any_layout_and_own_maps_and_skips_what_it_cannot_read(swept, tmp_path):
    photos, to = write_photos(tmp_path / "new", {"val/é =x": 6, ".": 5}), tmp_path / "e.parquet"
    ramp = np.linspace(3, 9, 35).reshape(5, 7)
    for path in photos.rglob("*.png"):
        (place := tmp_path / "maps" / path.relative_to(photos)).parent.mkdir(
            exist_ok=True, parents=True
        )
        np.save(place.with_suffix(""), -ramp)
    write(photos / "cut.jpg", encoded(photo("cut"), "JPEG")[:300])
    command = "embed", swept.out, "--data", photos, "--to", to
    own = "--set", f"depth.source={tmp_path / 'maps'}", "--set", "depth.larger_is_nearer=false"
    result = invoke(*command, *own)
    assert result.exit_code == 0 and "Skipped 1 unreadable image: cut.jpg" in result.output
    table = pq.read_table(to)
    assert len(table) == 11 and table["path"][-1].as_py() == "val/é =x/5.png"
    assert json.loads(table.schema.metadata[b"ssl_sweep"])["depth"] == {"source": "given"}
    expected = ssl_lib.load_encoder(swept.out).embed([photos / "0.png"], depth=[ramp])
    np.testing.assert_allclose(table["embedding"][0].as_py(), expected[0], atol=1e-4)

    before = to.read_bytes()
    strict = "--overwrite", "--set", "data.max_skipped=0"
    for options, message in ((), "--overwrite"), (strict, "cut.jpg"):
        result = invoke(*command, *options)
        assert result.exit_code == 2 and message in result.output
    assert to.read_bytes() == before and not list(tmp_path.glob(".*"))


def test_a_depth_model_that_has_moved(swept, tiny_dpt, tmp_path):
    expected, moved = (
        ssl_lib.load_encoder(swept.out).embed(photo(0)),
        tiny_dpt.rename(tmp_path / "m"),
    )
    try:
        with pytest.raises(ssl_lib.InputError, match="which is not there"):
            ssl_lib.load_encoder(swept.out).embed(photo(0))
        assert torch.equal(
            ssl_lib.load_encoder(swept.out, depth_model=moved).embed(photo(0)), expected
        )
    finally:
        moved.rename(tiny_dpt)


def test_a_wrong_encoder_is_refused_with_the_cause(swept, tmp_path):
    trial = swept.out / "trials" / swept.best
    safetensors.torch.save_file({"conv1.weight": torch.zeros(1)}, tmp_path / "theirs.safetensors")
    cut = write(tmp_path / "cut.safetensors", (trial / "best.safetensors").read_bytes()[:9999])
    for path, message in {
        tmp_path / "none": "does not exist",
        tmp_path: "holds no encoder",
        swept.space: "is not a .safetensors file",
        tmp_path / "theirs.safetensors": "ssl-sweep did not write it",
        cut: "is not a whole checkpoint",
        trial / "last.safetensors": "not an encoder",
    }.items():
        result = invoke("embed", path, "--data", swept.data, "--to", tmp_path / "e.parquet")
        assert result.exit_code == 2 and message in result.output, result.output
    encoder = ssl_lib.load_encoder(trial)
    for call, message in (
        (lambda: encoder(torch.zeros(1, 3, 16, 16)), r"takes \(N, 4"),
        (lambda: encoder.embed([tmp_path / "none.jpg"]), "No such file"),
        (lambda: encoder.embed([photo(1)] * 2, depth=[np.eye(3)]), "2 images, but 1"),
    ):
        with pytest.raises(ssl_lib.InputError, match=message):
            call()


def test_a_sweep_fine_tunes_its_finalists_once_and_reports_them(swept):
    final = pd.read_parquet(swept.out / "final.parquet").query("data == 'scenes'")
    assert set(zip(final.trial, final.depth, strict=True)) == {
        (swept.best, "zero"),
        ("baseline", "none"),
    }
    assert final.groupby("benchmark").size().to_dict() == {"detect": 12, "semantic": 16}
    files = sorted(swept.out.glob("confirm/*/transfer/*/transfer.json"))
    stored = [json.loads(path.read_text())["figures"].get("pacc") for path in files]
    ours = final.query("metric == 'pacc'")
    assert len(files) == 8 and sorted(ours.value) == sorted(x for x in stored if x is not None)
    mean = pd.read_parquet(swept.out / "intervals.parquet").query("metric == 'pacc'").iloc[0]
    means = ours.groupby("baseline").value.mean()
    assert (mean["mean"], mean["gain"]) == pytest.approx((means[False], means[False] - means[True]))
    report = (swept.out / "report.html").read_text()
    assert "Semantic segmentation: scenes" in report and "Detection: predictions" in report

    times = [path.stat().st_mtime_ns for path in files]
    sweep_here(swept.request)
    assert times == [path.stat().st_mtime_ns for path in files]
    places = "--data", swept.data, "--out", swept.out, "--cache", swept.cache
    result = invoke("run", swept.space, *places, "--set", f"transfer.instance={swept.data}")
    assert result.exit_code == 2 and "transfer.instance:" in result.output
