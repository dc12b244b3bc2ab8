"""The caches of 3D views and planes, and training on them."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from ssl_lib import InputError, make_config
from ssl_lib.caches.catalog import Catalog
from ssl_lib.caches.device_arrays import DeviceDataset
from ssl_lib.caches.needs import needs
from ssl_lib.caches.stages.rendered_views import translations
from ssl_lib.data.inputs.rgb import RGB
from ssl_lib.device.upload import upload
from ssl_lib.train.view_sources import view_source
from sweep.planning import cost
from tests.support.samples import (
    FULLY_TESTED,
    SCENES,
    TINY,
    as_options,
    batch_of,
    cached,
    catalog_of,
    encoded,
    figures,
    inputs_of,
    invoke,
    photo,
    space_of,
    trial_of,
    write,
    write_photos,
)

CACHED = SCENES | {"data.limit": 24, "views.mode": "cached", "views.count": 3}
ONLINE = CACHED | {"views.mode": "online"}
STILL = {"views.xy": 0}


def views_of(catalog, count=2, device="cpu", rng=None):
    """Pictures (count, N, C, S, S) of every training image, and the photos themselves."""
    dataset = catalog.cached_dataset()
    photos = DeviceDataset(dataset.train.load(), torch.device(device))
    source = view_source(
        catalog.config.views, dataset.views, photos.images, catalog.config.data.disk_cap
    )
    read = source.read(np.arange(len(photos)), count, rng or np.random.default_rng(0))
    return torch.stack(source.images(upload(read, photos.device), count)), photos[
        np.arange(len(photos))
    ][0]


def due(catalog):
    return catalog.views.stage.missing(catalog.view_items(catalog.split()[0].train))


def adampi(checkpoint):
    sizes = {"views.input_height": 128, "views.input_width": 128, "data.limit": 6}
    return sizes | {"views.synthesizer": "adampi", "views.checkpoint": checkpoint}


class TestCaches:
    @pytest.mark.parametrize("mode", [CACHED, ONLINE], ids=["cached", "online"])
    def test_without_a_move_each_image_gets_its_own_photo_and_depth(self, mode, cache, device):
        views, photos = views_of(cached("scenes", cache, mode | STILL), device=device)
        assert (views[:, :, :3] - photos[:, :3]).abs().max() < 0.1 / 255
        assert (views[:, :, 3] - photos[:, 3]).abs().max() < 0.01

    def test_online_renders_what_the_cache_holds(self, shared_cache, device):
        stored, online = (cached("scenes", shared_cache, mode) for mode in (CACHED, ONLINE))
        camera_range, train = stored.config.views.camera_range, stored.split()[0].train
        draws = np.stack([translations(each, (1, 1, 1), 3) for each in train])

        class SameCameras:
            def uniform(self, *_):
                return draws

        fresh = views_of(online, 3, device, SameCameras())[0].transpose(0, 1)
        rgb, depth = stored.cached_dataset().views.load(camera_range).values()
        expected = np.concatenate([rgb / 255, depth / 65535], axis=1)
        assert np.abs(fresh.flatten(0, 1).cpu().numpy() - expected).max() < 2 / 255

    def test_a_smaller_k_reuses_and_a_larger_adds(self, cache):
        three = cached("scenes", cache, CACHED)
        assert not due(catalog_of("scenes", cache, CACHED | {"views.count": 2}))
        more = due(catalog_of("scenes", cache, CACHED | {"views.count": 5}))
        assert len(more) == 24 and all([*each.due.values()] == [[3, 4]] for each in more)
        five, camera_range = cached("scenes", cache, CACHED | {"views.count": 5}), (0.4, 0.4, 0)
        few, many = (each.cached_dataset().views.load(camera_range)[RGB] for each in (three, five))
        assert np.array_equal(many.reshape(24, 5, -1)[:, :3], few.reshape(24, 3, -1))
        assert len({view.tobytes() for view in many}) > 100

    def test_a_trial_samples_all_of_its_k_and_no_more(self, cache):
        config = make_config(TINY | CACHED | {"data.source": "scenes", "views.count": 2})
        cached("scenes", cache, CACHED)
        views, _ = views_of(Catalog(config, cache, {config.views.camera_range: 3}), count=40)
        assert {len(each.unique(dim=0)) for each in views.unbind(dim=1)} == {2}

    def test_pandas_reads_each_view_with_its_camera(self, cache):
        ranges = {"views.x": 0.1, "views.y": 0, "views.z": 0.5, "views.count": 10}
        (views,) = cached("scenes", cache, CACHED | ranges).views.stage.sets.values()
        moves = np.stack(pd.read_parquet(views.shards.folder.path).translation)
        assert len(moves) == 240 and np.abs(moves).max(axis=0) == pytest.approx([0.1, 0, 0.5], 0.05)
        assert moves.std(axis=0) == pytest.approx(np.array([0.1, 0, 0.5]) / np.sqrt(3), rel=0.1)

    def test_only_what_changes_the_pixels_starts_a_new_cache(self, cache):
        cached("scenes", cache, CACHED)
        same = {"depth.channel": False, "views.base_prob": 0.1, "train.seed": 3, "views.xy": 0.4}
        assert not due(catalog_of("scenes", cache, CACHED | same))
        for change in {"views.z": 0.1}, {"views.planes": 8}, {"data.image_size": 24}:
            assert len(due(catalog_of("scenes", cache, CACHED | change))) == 24

    def test_any_shape_works_and_an_edited_map_is_followed(self, cache, tmp_path):
        for index, size in enumerate([(1, 1), (3, 200), (500, 7), (64, 48)] * 2):
            name = f"{'val' if index > 5 else 'train'}/{index % 2}/{index}.png"
            write(tmp_path / "photos" / name, encoded(photo(name, size)))
            write(tmp_path / "maps" / name, encoded(photo(index, size).convert("L")))
        settings = CACHED | {"depth.source": tmp_path / "maps", "eval.protocol": "paper"}
        views, _ = views_of(cached(tmp_path / "photos", cache, settings))
        assert views.shape == (2, 6, 4, 20, 20) and 0 <= views.min() < views.max() <= 1
        write(tmp_path / "maps/train/1/3.png", encoded(photo("other").convert("L")))
        assert [x.name for x in due(catalog_of(tmp_path / "photos", cache, settings))] == [
            "train/1/3.png"
        ]

    def test_a_damaged_shard_is_rendered_again(self, cache, tmp_path):
        (views,) = cached("scenes", cache, CACHED).views.stage.sets.values()
        (shard,) = (tmp_path / views.shards.folder.path).glob("*.parquet")
        shard.write_bytes(shard.read_bytes()[:-100])
        assert len(due(catalog_of("scenes", cache, CACHED))) == 24

    def test_adampis_planes_are_merged_for_online(self, cache, adampi_checkpoint, device):
        settings = adampi(adampi_checkpoint) | STILL | {"views.planes": 2}
        stored, online = (cached("scenes", cache, mode | settings) for mode in (CACHED, ONLINE))
        assert online.cached_dataset().views.unpack()[0].shape == (6, 2, 5, 20, 20)
        first, second = (views_of(each, device=device)[0] for each in (stored, online))
        assert (first - second)[:, :, :3].abs().max() < 2 / 255

    def test_another_checkpoint_starts_a_new_cache(self, cache, adampi_checkpoint, tmp_path):
        def identity(path):
            return catalog_of("scenes", cache, CACHED | adampi(path)).views.stage.shards.identity

        moved = shutil.copy(adampi_checkpoint, tmp_path)
        assert identity(moved) == identity(adampi_checkpoint)
        stored = torch.load(moved)
        stored["weight"]["dpn.embed.0.bias"] += 1
        torch.save(stored, moved)
        assert identity(moved) != identity(adampi_checkpoint)

    @pytest.mark.parametrize("mode", [CACHED, ONLINE, "planes"], ids=["cached", "online", "planes"])
    def test_the_disk_estimate_covers_what_is_written(
        self, mode, adampi_checkpoint, cache, tmp_path
    ):
        if mode == "planes":
            mode = ONLINE | adampi(adampi_checkpoint) | {"data.limit": 6}
        settings = mode | {"data.image_size": 64}
        cached("scenes", cache, settings | {"views.mode": "none"})

        def used():
            return sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file())

        catalogs = [catalog_of("scenes", cache, settings)]
        before, work = used(), cost.cache_work(needs(catalogs, False))
        catalog = cached("scenes", cache, settings)
        (views := catalog.cached_dataset().views).unpack()
        assert 1 <= (work.bytes + sum(views.files().values())) / (used() - before) < 1.5
        assert cost.cache_work(needs([catalog], False)).bytes == 0


class TestImported:
    @pytest.fixture
    def settings(self, tmp_path):
        """View n of photo i is the plain colour (i, n, 0)."""
        write_photos(tmp_path / "photos", {"train/é": 3, "train/b": 3, "val/é": 1, "val/b": 1})
        for path in (tmp_path / "photos/train").rglob("*.png"):
            folder = tmp_path / "views" / path.relative_to(tmp_path / "photos").with_suffix("")
            write(folder / ".DS_Store", b"")
            write(folder / "cameras.json", b"{}")
            for n in 1, 2, 10:
                view = Image.new("RGB", (30, 9), (int(path.stem), n, 0))
                write(folder / f"view_{n}.PNG", encoded(view))
        views = {"views.synthesizer": "imported", "views.folder": tmp_path / "views"}
        return views | {"views.mode": "cached", "views.count": 2, "eval.protocol": "paper"}

    def test_each_photo_gets_its_first_k_and_needs_no_depth(self, settings, cache, tmp_path):
        catalog = cached(tmp_path / "photos", cache, settings)
        (rgb,) = catalog.cached_dataset().views.load(()).values()
        numbers = [int(each.name[-5]) for each in catalog.split()[0].train]
        assert rgb[:, :2, 0, 0].tolist() == [[i, n] for i in numbers for n in (1, 2)]
        assert catalog.depth is None

        write(tmp_path / "views/train/b/0/view_11.PNG", encoded(photo("unused")))
        assert catalog_of(tmp_path / "photos", cache, settings).fingerprint == catalog.fingerprint
        assert due(catalog_of(tmp_path / "photos", cache, settings | {"views.count": 1})) == []

        write(tmp_path / "views/train/b/0/view_1.PNG", encoded(photo("edited")))
        edited = catalog_of(tmp_path / "photos", cache, settings)
        assert [each.name for each in due(edited)] == ["train/b/0.png"]
        assert edited.fingerprint != catalog.fingerprint

    def test_what_is_missing_or_damaged_is_named(self, settings, cache, tmp_path):
        def refusal(**changes):
            options = as_options(TINY | settings | changes)
            folders = "--data", tmp_path / "photos", "--cache", cache, "--out", tmp_path / "out"
            result = invoke("run", "dropout", *options, "--set", "depth.channel=false", *folders)
            assert result.exit_code == 2
            return result.output

        settings |= {"depth.dropout": 0}
        assert "--set views.count=3" in refusal(**{"views.count": 4})
        assert "is not a folder" in refusal(**{"views.folder": tmp_path / "nowhere"})
        assert "inside the data" in refusal(**{"views.folder": tmp_path / "photos/train/b"})
        write(tmp_path / "views/train/b/1/view_2.PNG", b"")
        with pytest.raises(InputError, match=r"b/1/view_2.PNG cannot be used: empty file"):
            cached(tmp_path / "photos", cache, settings)
        shutil.rmtree(tmp_path / "views/train/b/2")
        assert "1 of 6 training images: train/b/2.png has 0" in refusal()


class TestTraining:
    @pytest.mark.parametrize("name", FULLY_TESTED)
    def test_every_method_trains_on_views_with_depth(self, name, shared_cache, tmp_path, device):
        settings = {"ssl.method": name, "train.batch_size": 4, "augment.extra": "cutmix"}
        losses = []
        for mode in CACHED | {"views.mode": "none"}, CACHED, ONLINE:
            trial = trial_of("scenes", shared_cache, tmp_path, mode | settings, device)
            for step in range(2):  # MoCo's first has no negatives
                loss = trial.trainer.step(inputs_of(trial, np.arange(4) + step, step), 0.01, 0)
            losses.append(float(loss))
        assert np.isfinite(losses).all() and len(set(losses)) == 3

    def test_a_resumed_trial_sees_the_same_views(self, shared_cache, tmp_path):
        def trial(folder):
            return trial_of("scenes", shared_cache, tmp_path / folder, ONLINE)

        whole = trial("whole")
        list(whole.run())
        next(trial("parts").run())
        resumed = trial("parts")
        assert list(resumed.run()) == [2] and figures(resumed) == figures(whole)

    @pytest.mark.parametrize("q", [0, 0.5, 1])
    def test_a_share_q_of_the_views_gets_more_than_crop_and_flip(self, q, shared_cache, tmp_path):
        settings = CACHED | {"views.base_prob": q, "augment.greyscale_prob": 1}
        trial = trial_of("scenes", shared_cache, tmp_path, settings)
        views = torch.cat([x for step in range(8) for x in batch_of(trial, range(24), step).keys])
        mean, std = (torch.tensor(each).view(3, 1, 1) for each in (RGB.mean, RGB.std))
        rgb = views[:, :3] * std + mean
        grey = (rgb - rgb[:, :1]).abs().amax(dim=(1, 2, 3)) < 1e-4
        assert float(grey.float().mean()) == pytest.approx(q, abs=0.06 * (0 < q < 1))

    def test_views_leave_the_crops_and_colours_as_they_were(self, shared_cache, tmp_path):
        modes = CACHED | {"views.mode": "none"}, CACHED | STILL
        trials = (trial_of("scenes", shared_cache, tmp_path, mode) for mode in modes)
        plain, still = (torch.stack(batch_of(each, range(9), 3).queries) for each in trials)
        assert torch.allclose(plain, still, atol=1e-3)

    def test_without_the_channel_only_training_images_need_depth(self, cache):
        catalog = cached("scenes", cache, CACHED | {"depth.channel": False}, with_test=True)
        assert len(catalog.depth.shards.index()) == 24
        assert views_of(catalog)[0].shape[2] == 3


class TestSpaces:
    def test_every_range_is_cached_once_with_the_largest_count(self, tmp_path):
        text = """
        parameters:
          views.xy: {values: [0.1, 0.4]}
          views.z: {distribution: q_uniform, min: 0, max: 0.2, q: 0.2}
          views.count: {min: 2, max: 7}
          views.base_prob: {min: 0, max: 1}
          views.mode: {values: [none, cached, online]}
        """
        ranges = {(xy, xy, z): 7 for xy in (0.1, 0.4) for z in (0, 0.2)}
        assert list(space_of(tmp_path, text).view_counts.values()) == [{}, ranges, {}]

    def test_xy_sets_both_over_the_recipe_and_the_file(self, tmp_path):
        text = "{recipe: imagenet100, config: {views: {mode: online, x: 0.3}}}"
        assert space_of(tmp_path, text).config({}).views.camera_range == (0.3, 0.2, 0.2)
        assert space_of(tmp_path, text, {"views.xy": 1}).config({}).views.camera_range == (
            1,
            1,
            0.2,
        )

    def test_a_checkpoint_that_nothing_uses_is_pointed_out(self, tmp_path):
        (note,) = space_of(tmp_path, "config: {views: {mode: cached, checkpoint: a.pth}}").notes
        assert note.startswith("views.checkpoint has no effect unless")

    @pytest.mark.parametrize(
        "space, settings, cause",
        [
            ("full", {"views.mode": "cached"}, "use views.mode: online"),
            ("view_count", {"views.mode": "online"}, "no effect unless views.mode is cached"),
            ("view_range", {"views.mode": "none"}, "views.xy is swept, but has no effect"),
            ("view_range", {"views.x": 0.3}, "disagree"),
            ("view_range", {"views.xy": -0.1}, "from 0 to 2"),
            ("view_range", {"views.z": 1}, "from 0 to 0.9"),
            ("view_range", {"views.synthesizer": "AdaMPI"}, "needs views.checkpoint"),
            ("view_range", adampi("nowhere.pth"), "nowhere.pth is not a file"),
            ("view_range", adampi(__file__), "is damaged"),
            ("view_count", {"views.synthesizer": "imported"}, "needs views.folder"),
            ("depth_and_views", {"views.synthesizer": "imported", "views.folder": "."}, "no depth"),
            (
                "view_range",
                {"views.count": 1000, "data.image_size": 2048, "data.limit": 24},
                "GB free",
            ),
        ],
    )
    def test_refusals(self, space, settings, cause, tmp_path):
        folders = "--cache", tmp_path / "cache", "--out", tmp_path / "out"
        result = invoke("run", space, "--demo", *as_options(settings), *folders)
        assert result.exit_code == 2 and cause in result.output, result.output
        assert list(tmp_path.iterdir()) == []

    def test_a_dry_run_states_what_online_costs(self, tmp_path):
        output = invoke("run", "full", "--demo", "--dry-run", "--cache", tmp_path).output
        assert "layered, 8 planes; online" in output and "planes of 512 images" not in output
        assert "1,024 views of 8 planes" in output and "none is stored" in output

    def test_the_preview_shows_the_views(self, tmp_path):
        folders = "--cache", tmp_path, "--out", tmp_path
        assert invoke("preview", "view_range", "--demo", *folders).exit_code == 0
        sheet = np.asarray(Image.open(tmp_path / "preview.png"))[22:, 168:]  # without its captions
        columns = np.split(sheet, 10, axis=1)  # photo, evaluation, then 4 × (3D view, its crop)
        differences = [np.abs(each.astype(int) - columns[0]).mean() for each in columns[2::2]]
        assert len(set(differences)) == 4 and min(differences) > 5


def test_views_need_maps_of_the_training_images_alone(photos, cache, tmp_path):
    for path in photos.glob("train/*/*.png"):
        write(tmp_path / "maps" / path.relative_to(photos), encoded(photo(path).convert("L")))
    settings = {"views.mode": "cached", "views.count": 1, "depth.source": tmp_path / "maps"}
    assert cached(photos, cache, settings, with_test=True).cached_dataset().views
    with pytest.raises(InputError, match=r"Wanted: 1 within x, y, z = \(0.1, 0.1, 0.0\)"):
        catalog_of(photos, cache, settings | {"views.xy": 0.1}).cached_dataset()


def test_a_checkpoint_that_changes_after_it_is_hashed_is_not_used(
    adampi_checkpoint, cache, tmp_path
):
    path = write(tmp_path / "4p.pth", adampi_checkpoint.read_bytes())
    settings = {"views.mode": "online", "views.synthesizer": "adampi", "views.checkpoint": path}
    stage = catalog_of("scenes", cache, SCENES | settings).views.stage
    path.write_bytes(b"another")
    with pytest.raises(OSError, match="changed while views were being cached"):
        stage.load(torch.device("cpu"))
