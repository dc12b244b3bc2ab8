import io
import json
import os
import shutil
import struct
import zlib

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from PIL import ExifTags, Image

from ssl_lib import InputError
from ssl_lib.caches.arrays import pixels
from ssl_lib.data.inputs.depth import DEPTH
from ssl_lib.data.inputs.rgb import RGB
from ssl_lib.data.items import in_reading_order
from ssl_lib.geometry.dpt import Dpt
from ssl_lib.io.storage import Folder
from tests.support.samples import cached, catalog_of, encoded, photo, write


def missing_names(catalog):
    return {item.name for item in catalog.images.missing(catalog.items)}


def test_the_cache_follows_edits_additions_removals_and_moves(photos, tmp_path, cache):
    edited = write(photos / "train/cat/x.bmp", encoded(photo("before"), "BMP"))
    cached(photos, cache).hashes.save()
    stat = edited.stat()
    write(edited, encoded(photo("after"), "BMP"))  # the same size, and then the same date
    os.utime(edited, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    write(photos / "train/dog/new.png", encoded(photo("new")))
    (photos / "val/cat/0.png").unlink()
    assert missing_names(catalog_of(photos, cache)) == {"train/cat/x.bmp", "train/dog/new.png"}

    assert len(cached(photos, cache).split()[0].test) == 7
    moved = shutil.move(photos, tmp_path / "moved")
    assert not missing_names(catalog_of(moved, cache))
    assert len(missing_names(catalog_of(moved, cache, {"data.image_size": 24}))) == 49


def test_a_file_that_changes_while_it_is_cached_is_not_stored_under_its_old_key(photos, cache):
    catalog = catalog_of(photos, cache)
    write(photos / "train/cat/0.png", encoded(photo("other")))
    with pytest.raises(OSError, match=r"train/cat/0\.png changed"):
        catalog.images.build(catalog.items)
    assert catalog.images.shards.index() == {}


def test_shards_are_plain_parquet_and_arrays_hold_the_right_images(photos, cache):
    write(photos / "train/cat/tall.png", encoded(photo("tall", (10, 50))))
    shutil.copy(photos / "train/cat/tall.png", photos / "train/cat/twin.png")
    catalog = cached(photos, cache)
    frame = pd.read_parquet(catalog.images.shards.folder.path)
    assert len(frame) == 49 and Image.open(io.BytesIO(frame.png[0])).size == (20, 20)

    arrays = catalog.images_of(catalog.items, ["cat", "dog"]).load()
    assert isinstance(arrays.pixels[RGB], np.memmap)
    for index, item in enumerate(catalog.items):
        original = Image.open(photos / item.name)
        assert np.array_equal(
            arrays.pixels[RGB][index].transpose(1, 2, 0), original.resize((20, 20))
        )
        assert arrays.aspects[index] == original.width / original.height
        assert arrays.labels[index] == ("dog" in item.name)


def test_classes_are_mixed_across_shards(photos, cache):
    order = in_reading_order(catalog_of(photos, cache).items)
    assert all(len({item.label for item in order[at : at + 16]}) == 2 for at in (0, 16, 32))


def test_half_written_and_damaged_shards_count_as_missing(photos, cache, tmp_path, caplog):
    catalog = catalog_of(photos, cache)
    catalog.images.build(catalog.items[:10])
    folder = catalog.images.shards.folder
    (shard,) = (name for name in folder.names() if name.endswith(".parquet"))
    folder.write("cut.parquet", folder.read(shard)[:100])
    folder.write(".x.parquet.1.partial", b"PAR1")
    assert len(missing_names(catalog)) == 38 and "cut.parquet is damaged" in caplog.text
    assert len(cached(photos, cache).cached_dataset().train.load().pixels[RGB]) == 36


def test_a_shard_with_damaged_pictures_is_named_and_computed_again(photos, cache, caplog):
    catalog = cached(photos, cache)
    folder = catalog.images.shards.folder
    (shard,) = (name for name in folder.names() if name.endswith(".parquet"))
    content = bytearray(folder.read(shard))
    content[len(content) // 2] ^= 1
    folder.write(shard, bytes(content))
    with pytest.raises(FileNotFoundError, match="will compute them again"):
        catalog.cached_dataset().train.load()
    assert f"{shard} is damaged" in caplog.text
    assert len(cached(photos, cache).cached_dataset().train.load().pixels[RGB]) == 36


def test_a_failed_write_leaves_the_old_file(tmp_path):
    folder = Folder(str(tmp_path))
    folder.write("a", b"old")
    with pytest.raises(TypeError):
        folder.write("a", object())
    assert os.listdir(tmp_path) == ["a"] and folder.read("a") == b"old"


RAMP = np.tile(np.linspace(0, 1, 20), (20, 1))


def npy(values):
    buffer = io.BytesIO()
    np.save(buffer, values)
    return buffer.getvalue()


def png_of_16_bit_rgb():
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">II5B", 1, 1, 16, 2, 0, 0, 0)
    bodies = header, b"IDAT" + zlib.compress(bytes(7)), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, bodies))


class TestOwnMaps:
    @pytest.fixture
    def maps(self, photos, tmp_path):
        for file in photos.rglob("*.png"):
            write(tmp_path / "maps" / file.relative_to(photos), encoded(Image.new("L", (4, 4), 9)))
        (tmp_path / "maps/train/cat/0.png").unlink()
        return tmp_path / "maps"

    def depth_of(self, photos, maps, cache, name="train/cat/0.png", **depth):
        settings = {"eval.protocol": "paper", "depth": {"channel": True, "source": maps, **depth}}
        catalog = cached(photos, cache, settings)
        catalog.cached_dataset()
        items = [item for item in catalog.items if item.name == name]
        return catalog.images_of(items, []).load().pixels[DEPTH][0, 0] / 65535

    @pytest.mark.parametrize(
        ("name", "content", "tolerance"),
        [
            ("0.png", encoded(Image.fromarray((RAMP * 255).round().astype("u1"))), 3e-3),
            ("0.png", encoded(Image.fromarray((RAMP * 255).astype("u1")).convert("RGB")), 5e-3),
            ("0.PNG", encoded(Image.fromarray((RAMP * 190 + 40000).round().astype("u2"))), 2e-5),
            ("0.npy", npy(RAMP[None] * 1e-3 + 50), 2e-5),
            ("0.png.npy", npy(np.tile(np.linspace(0, 1, 333), (7, 1))), 0.03),
        ],
        ids=["8-bit", "grey-rgb", "16-bit", "npy", "other-size"],
    )
    def test_formats(self, name, content, tolerance, photos, maps, cache):
        write(maps / "train/cat" / name, content)
        np.testing.assert_allclose(self.depth_of(photos, maps, cache), RAMP, atol=tolerance)

    def test_direction_edits_and_constant_maps(self, photos, maps, cache):
        write(maps / "train/cat/0.npy", npy(RAMP))
        flipped = self.depth_of(photos, maps, cache, larger_is_nearer=False)
        np.testing.assert_allclose(flipped, 1 - RAMP, atol=2e-5)
        assert not self.depth_of(photos, maps, cache, "val/dog/0.png").any()
        write(maps / "train/cat/0.npy", npy(RAMP.T))
        np.testing.assert_allclose(self.depth_of(photos, maps, cache), RAMP.T, atol=2e-5)

    @pytest.mark.parametrize("as_stored", [True, False])
    def test_a_map_is_aligned_with_a_turned_photo(self, as_stored, photos, maps, cache):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = 6
        upright = np.tile(np.linspace(0, 1, 20), (40, 1))
        stored = Image.fromarray((np.rot90(upright) * 255).astype("u1"))
        write(photos / "train/cat/0.png", encoded(stored, "JPEG", exif=exif))
        write(maps / "train/cat/0.npy", npy(np.rot90(upright) if as_stored else upright))
        np.testing.assert_allclose(self.depth_of(photos, maps, cache), RAMP, atol=2e-5)

    def test_missing_maps_are_named_unless_the_photo_is_unreadable(self, photos, maps, cache):
        settings = {"depth.channel": True, "depth.source": maps}
        with pytest.raises(InputError, match=r"1 of 48 images: train/cat/0\.png"):
            catalog_of(photos, cache, settings)
        write(photos / "train/cat/0.png", b"")
        assert len(cached(photos, cache, settings).cached_dataset().train.labels) == 35

    @pytest.mark.parametrize(
        ("name", "content", "message"),
        [
            ("0.npy", npy(RAMP * np.nan), "NaN"),
            ("0.npy", npy(np.array([{}])), "not a NumPy array"),
            ("0.npy", npy(np.zeros(5)), "not height"),
            ("0.png", encoded(photo("colour")), "in colour"),
            ("0.png", b"", "empty"),
            ("0.png", png_of_16_bit_rgb(), "16-bit greyscale"),
        ],
        ids=range(6),
    )
    def test_unusable_maps(self, name, content, message, photos, maps, cache):
        write(maps / "train/cat" / name, content)
        with pytest.raises(InputError, match=rf"train/cat/0\.png \(.*{message}"):
            self.depth_of(photos, maps, cache)


class TestDpt:
    def settings(self, model, size=64):
        return {"depth": {"channel": True, "model": model, "input_size": size}}

    def test_maps_match_transformers_own_pipeline_whatever_the_batch(
        self, photos, cache, tiny_dpt, device
    ):
        from transformers import DPTForDepthEstimation, DPTImageProcessor

        write(photos / "train/cat/0.png", encoded(photo("wide", (300, 20))))
        catalog = catalog_of(photos, cache, self.settings(tiny_dpt))
        items, dpt = catalog.items[:6], Dpt(catalog.depth.weights, device)
        inputs = catalog.depth.inputs(items)
        together, alone = dpt(inputs), np.concatenate([dpt(each[None]) for each in inputs])
        np.testing.assert_allclose(together, alone, atol=0.02 * together.max())

        images = [Image.open(photos / item.name) for item in items]
        batch = DPTImageProcessor.from_pretrained(tiny_dpt)(images, return_tensors="pt")
        with torch.no_grad():
            theirs = DPTForDepthEstimation.from_pretrained(tiny_dpt)(**batch).predicted_depth
        np.testing.assert_allclose(together, theirs, atol=0.05 * together.max())

    def test_what_overflows_in_fp16_is_estimated_in_float32(self, photos, cache, tiny_dpt, device):
        catalog = catalog_of(photos, cache, self.settings(tiny_dpt))
        dpt, inputs = Dpt(catalog.depth.weights, device), catalog.depth.inputs(catalog.items[:1])
        dpt.std, dpt.precision = dpt.std * 1e-6, "fp32"
        exact, dpt.precision = dpt(inputs), "fp16"
        np.testing.assert_allclose(dpt(inputs), exact, rtol=1e-5, equal_nan=False)

    def test_maps_are_16_bit_and_serve_every_image_size(self, photos, cache, tiny_dpt):
        catalog = cached(photos, cache, self.settings(tiny_dpt))
        searched = catalog.split()[0].images()
        (row,) = catalog.depth.shards.rows([searched[0].key])
        levels = pixels(row)
        assert (levels.dtype, levels.min(), levels.max()) == (np.uint16, 0, 65535)
        assert len(np.unique(levels)) > 1000
        assert "departs quickly" in catalog.notes[0]
        larger = catalog_of(photos, cache, self.settings(tiny_dpt) | {"data.image_size": 32})
        assert not larger.depth.missing(searched)

    def test_other_weights_or_another_size_get_another_cache(
        self, photos, cache, tiny_dpt, tmp_path
    ):
        def identity(*settings):
            return catalog_of(photos, cache, self.settings(*settings)).depth.shards.identity

        copy = shutil.copytree(tiny_dpt, tmp_path / "copy")
        assert identity(copy) == identity(tiny_dpt) != identity(tiny_dpt, 96)
        weights = safetensors.torch.load_file(copy / "model.safetensors")
        del weights["head.head.0.weight"]
        safetensors.torch.save_file(weights, copy / "model.safetensors")
        assert identity(copy) != identity(tiny_dpt)
        with pytest.raises(InputError, match=r"no weights for head\.head\.0\.weight"):
            cached(photos, cache, self.settings(copy))
        write(copy / "config.json", json.dumps({"model_type": "zoedepth"}).encode())
        with pytest.raises(InputError, match="zoedepth model, not a DPT"):
            identity(copy)

    def test_dpt_large_agrees_with_the_reference_maps(self, real_data, cache):
        settings = self.settings("Intel/dpt-large", 256) | {"data.limit": 10}
        catalog = catalog_of(real_data / "imagenette-small", cache, settings)
        catalog.depth.build(catalog.items[:4])
        for row in catalog.depth.shards.rows([item.key for item in catalog.items[:4]]):
            file = (real_data / "imagenette-small-depth" / row["path"]).with_suffix(".png")
            reference = np.asarray(Image.open(file).resize((256, 256)))
            assert np.corrcoef(pixels(row).ravel(), reference.ravel())[0, 1] > 0.99
        pinned = self.settings(f"Intel/dpt-large@{catalog.depth.weights.revision}", 256)
        assert (
            catalog_of(catalog.config.data.source, cache, settings | pinned).depth == catalog.depth
        )
