"""Corrupted images in the caches: generated, and from an archive."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from ssl_lib import InputError
from ssl_lib.caches.corruption_catalog import for_test, for_tuning
from ssl_lib.data.decode import resize_map, unit_range
from ssl_lib.data.inputs.depth import DEPTH
from ssl_lib.data.inputs.rgb import RGB
from tests.support.samples import cached, encoded, fill, photo, write

TWO = {"eval.corruptions": ["contrast", "fog"], "eval.severities": [1, 5]}


def corrupted(source, cache, settings):
    """What was computed, and the sets by corruption and severity."""
    catalog = cached(source, cache, settings, with_test=True)
    (part,) = for_test(catalog, catalog.config.depth)
    computed = fill(part.needs())
    return computed, {(each.corruption, each.severity): each for each in part.images()}


def test_they_are_made_once_for_every_size_and_pandas_reads_them(photos, cache):
    assert corrupted(photos, cache, TWO)[0] == {"corruptions": 4 * 8}
    assert (
        corrupted(photos, cache, TWO | {"data.image_size": 24, "eval.corrupted_images": 2})[0] == {}
    )
    write(photos / "val/cat/0.png", encoded(photo("edited")))
    computed, sets = corrupted(photos, cache, TWO | {"eval.severities": [1, 2]})
    assert computed == {"corruptions": 2 * 8 + 2}
    rows = pd.read_parquet(sets["fog", 1].rgb.shards.folder.path).set_index("path")
    assert Image.open(io.BytesIO(rows.image["fog/5/val/dog/3.png"])).size == (224, 224)


def test_they_show_what_the_clean_evaluation_does_and_keep_its_given_depth(photos, cache, tmp_path):
    ramp = np.tile(np.linspace(0, 255, 40).astype(np.uint8), (30, 1))
    for path in photos.rglob("*.png"):
        write(tmp_path / "maps" / path.relative_to(photos), encoded(Image.fromarray(ramp)))
    settings = {"depth.channel": True, "depth.source": tmp_path / "maps", "data.image_size": 64}
    settings |= {"eval.corruptions": ["pixelate", "fog_3d"], "eval.severities": [1]}
    computed, sets = corrupted(photos, cache, settings)
    assert computed == {"corruptions": 16}

    test = cached(photos, cache, settings).split()[0].test
    arrays = sets["pixelate", 1].load()
    for item, rgb, label in zip(test, arrays.pixels[RGB], arrays.labels, strict=True):
        centre = photo(item.name.removesuffix(".png")).resize(
            (56, 56), box=(6.875, 1.875, 33.125, 28.125)
        )
        assert np.abs(rgb.transpose(1, 2, 0) - np.asarray(centre, float)).mean() < 2
        assert label == (item.label == "dog")
    assert arrays.pixels[DEPTH][0, 0, 0, [0, -1]] / 65535 == pytest.approx([0.17, 0.83], abs=0.01)
    spread = sets["fog_3d", 1].load().pixels[RGB].std(axis=(1, 2)).mean(axis=0)
    assert spread[:8].mean() < spread[-8:].mean() / 4  # the left is far


def test_estimated_depth_is_of_the_corrupted_image(photos, cache, tiny_dpt):
    from ssl_lib.geometry.dpt import Dpt

    settings = {"depth.channel": True, "depth.model": tiny_dpt, "depth.input_size": 64}
    settings |= {"eval.corruptions": "impulse_noise", "eval.severities": [1, 5]}
    computed, sets = corrupted(photos, cache, settings)
    assert computed == {"corruptions": 16, "corrupted_depth": 16}
    mild, strong = (sets["impulse_noise", s].load().pixels[DEPTH][0, 0] / 65535 for s in (1, 5))

    rgb = sets["impulse_noise", 5].rgb
    (row,) = rgb.shards.rows(rgb.keys[:1])
    shown = np.asarray(Image.open(io.BytesIO(row["image"])).resize((64, 64)))
    model = Dpt(cached(photos, cache, settings).depth.weights, torch.device("cpu"))
    expected = resize_map(unit_range(model(shown[None])[0]), len(strong))
    assert np.abs(strong - expected).mean() < 0.005 < np.abs(mild - expected).mean() / 3
    without = corrupted(photos, cache, settings | {"depth.channel": False})[1]
    assert DEPTH not in without["impulse_noise", 1].load().pixels


def test_tuning_reads_only_the_selection_split(photos, cache):
    catalog = cached(photos, cache)
    tuning, selection = for_tuning(catalog), catalog.split()[0].selection
    assert fill(tuning.needs()) == {"corruptions": 4 * len(selection)}
    for (name, _), copies in tuning.sets.items():
        assert [copy.photo for copy in copies] == selection and copies[0].corruption == name
    assert {copy.severity for copies in tuning.sets.values() for copy in copies} == {1, 2, 3, 4, 5}


@pytest.fixture
def imagenet(tmp_path):
    """Photos with ImageNet's names, and an archive made from some of them and from a stranger."""
    for number, label in enumerate(["n01", "n02", "n03"]):
        names = [f"{label}/ILSVRC2012_val_0000{number}{index:03}" for index in range(13)]
        for split, some in ("train", names[:10]), ("val", names[10:12]):
            for name in some * (label != "n03"):
                write(tmp_path / f"photos/{split}/{name}_{label}.JPEG", encoded(photo(name)))
        for folder in "weather/fog/1", "weather/fog/5", "contrast/1", "contrast/5":
            for name in names:
                write(tmp_path / f"c/{folder}/{name}.JPEG", encoded(photo(folder + name, (64, 64))))
    write(tmp_path / "c/contrast/1/n01/._x.JPEG", b"clutter")
    return tmp_path / "photos", TWO | {"eval.imagenet_c": tmp_path / "c"}


def test_an_archive_is_read_without_what_was_trained_or_selected_on(imagenet, cache):
    photos, settings = imagenet
    computed, sets = corrupted(photos, cache, settings)
    assert computed == {"corruptions": 4 * 6}
    fog = sets["fog", 5]
    rows = {row["key"]: row["path"] for row in fog.rgb.shards.rows(fog.rgb.keys)}
    paths = [rows[key] for key in fog.rgb.keys]
    assert sorted(path[-9:-5] for path in paths) == ["0010", "0011", "0012", "1010", "1011", "1012"]
    assert fog.is_official and fog.labels == [int("/n02/" in path) for path in paths]
    name = paths[0].removeprefix("fog/5/").removesuffix(".JPEG")
    expected = photo(f"weather/fog/5{name}", (64, 64)).resize((18, 18))
    assert np.array_equal(fog.load().pixels[RGB][0].transpose(1, 2, 0), expected)


@pytest.mark.parametrize(
    ("lost", "message"),
    [
        ("weather", "incomplete: it lacks fog"),
        ("contrast/5", "it lacks contrast/5"),
        ("contrast/5/n02", "contrast/5 has no images of n02"),
        ("contrast/1/n01/ILSVRC2012_val_00000003.JPEG", "contrast/1 lacks 1 of the images"),
        ("", "is not a folder"),
    ],
)
def test_an_incomplete_archive_is_refused(lost, message, imagenet, cache):
    photos, settings = imagenet
    shutil.move(settings["eval.imagenet_c"] / lost, photos.parent / "elsewhere")
    with pytest.raises(InputError, match=message):
        corrupted(photos, cache, settings)


def test_an_archive_with_a_damaged_image_or_without_maps_for_its_images_is_refused(imagenet, cache):
    photos, settings = imagenet
    for path in photos.rglob("*.JPEG"):
        name = path.relative_to(photos).with_suffix(".png")
        write(photos.parent / "maps" / name, encoded(photo(name).convert("L")))
    given = settings | {"depth.channel": True, "depth.source": photos.parent / "maps"}
    with pytest.raises(InputError, match=r"lack the originals of .*012\.JPEG"):
        corrupted(photos, cache, given)
    for path in settings["eval.imagenet_c"].rglob("*012.JPEG"):
        path.unlink()
    assert corrupted(photos, cache, given)[1]["fog", 1].load().pixels[DEPTH].shape == (4, 1, 18, 18)

    write(settings["eval.imagenet_c"] / "contrast/1/n01/ILSVRC2012_val_00000010.JPEG", b"")
    with pytest.raises(InputError, match=r"00000010\.JPEG cannot be used: empty file"):
        corrupted(photos, cache, settings)
