"""Each corruption on its own."""

from functools import cache

import imagecorruptions
import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

from ssl_lib import InputError, make_config
from ssl_lib.config.corruptions import BENCHMARK_OF, FOR_TUNING, MEMBERS, NEED_DEPTH, SIDE
from ssl_lib.corruptions import video
from ssl_lib.corruptions.corrupt import corrupt
from ssl_lib.corruptions.original import Original

NEAR_LEFT = np.tile(np.arange(SIDE) < SIDE // 2, (SIDE, 1)).astype(float)


@cache
def picture():
    """Muted colours, with detail at every scale."""
    rng = np.random.default_rng(0)
    noises = (rng.integers(0, 256, (side, side, 3), dtype=np.uint8) for side in (4, 14, 56))
    return np.mean([Image.fromarray(x).resize((SIDE, SIDE)) for x in noises], 0).astype(np.uint8)


def change(name, severity, disparity=NEAR_LEFT, seed=1):
    return corrupt(Original(picture(), disparity, seed), name, severity) - picture().astype(float)


def test_the_benchmarks_have_all_their_members():
    assert set(MEMBERS["c"]) == set(imagecorruptions.get_corruption_names("all"))
    assert set(FOR_TUNING) == set(imagecorruptions.get_corruption_names("validation"))
    assert (len(MEMBERS["3dcc"]), len(NEED_DEPTH), len(BENCHMARK_OF)) == (12, 9, 31)


@pytest.mark.parametrize("name", BENCHMARK_OF)
def test_it_is_reproducible_and_stronger_at_5_than_at_1(name):
    original = Original(picture(), NEAR_LEFT, 1)
    np.random.seed(0)
    mild, strong = (corrupt(original, name, s) - picture().astype(float) for s in (1, 5))
    assert np.random.random() == np.random.RandomState(0).random()  # the caller's draws are kept
    assert np.array_equal(change(name, 5), strong)
    assert 0 < np.abs(mild).mean() < np.abs(strong).mean()


@pytest.mark.parametrize("name", ["gaussian_noise", "impulse_noise", "glass_blur", "iso_noise"])
def test_each_image_gets_draws_of_its_own(name):
    assert np.abs(change(name, 3, seed=1) - change(name, 3, seed=2)).mean() > 1


@pytest.mark.parametrize(
    ("name", "harms"),
    [
        *((name, "far") for name in ("near_focus", "fog_3d")),
        *((name, "near") for name in ("far_focus", "flash", "xy_motion_blur", "z_motion_blur")),
    ],
)
def test_the_3d_ones_follow_depth(name, harms):
    for disparity, near, far in (NEAR_LEFT, 0, 1), (1 - NEAR_LEFT, 1, 0):
        columns = np.abs(change(name, 3, disparity)).mean(axis=(0, 2))
        sides = columns[:80].mean(), columns[-80:].mean()
        harmed, spared = (near, far) if harms == "near" else (far, near)
        assert sides[harmed] > 5 * sides[spared]


def test_in_the_video_near_things_move_and_the_last_frame_is_the_photo():
    original = Original(picture(), NEAR_LEFT, 1)
    moved = np.abs(original.video - picture().astype(float)).mean(axis=(1, 3))
    assert moved[0, :80].mean() > 10 and moved[0, -80:].mean() < 1 and moved[-1].max() < 1


def test_hand_worked_cases():
    ramp = np.zeros((SIDE, SIDE, 3), np.uint8) + np.arange(SIDE, dtype=np.uint8)[:, None]
    levels = [np.unique(corrupt(Original(ramp, None, 0), "color_quant", s)) for s in (3, 5)]
    assert [each.tolist() for each in levels] == [[*range(0, SIDE, 32)], [0, 128]]

    foggy = corrupt(Original(ramp, NEAR_LEFT, 0), "fog_3d", 1)
    assert foggy[0, 20, 0] == 20 and foggy[0, 200, 0] == round(111.5 + 88.5 * np.exp(-4))

    grey = np.full((SIDE, SIDE, 3), 102, np.uint8)  # 0.4
    noisy = corrupt(Original(grey, None, 0), "iso_noise", 1) / 255
    assert noisy.var() == pytest.approx(0.4 / 25 + (0.7 * 0.08) ** 2, rel=0.03)
    dark = corrupt(Original(ramp, None, 0), "low_light", 2) / 255
    assert dark[:, 200].mean() == pytest.approx(0.5 * (200 / 223) ** 2, abs=0.01)


@pytest.mark.parametrize(("name", "sigma"), [("near_focus", 3 * 0.8), ("far_focus", 1.5 * 4)])
def test_defocus_is_a_gaussian_of_the_circle_of_confusion_cut_at_one_and_a_half_sigma(name, sigma):
    """The two halves lie at distances 0.2 and 1."""
    disparity = NEAR_LEFT.copy()
    disparity[:, SIDE // 2 - 1] = 0  # so that the median is not between them
    blurred = corrupt(Original(picture(), disparity, 0), name, 1)
    radius, half = round(1.5 * sigma), np.s_[:, -80:] if "near" in name else np.s_[:, :80]
    expected = gaussian_filter(picture() * 1.0, sigma, mode="mirror", radius=radius, axes=(0, 1))
    assert np.abs(blurred - expected)[half].max() < 0.6


def test_h265_has_the_authors_rate_factors_and_divides_the_sources_rate(monkeypatch):
    original, asked, encode = Original(picture(), NEAR_LEFT, 1), [], video.encoded

    def watched(frames, codec, options):
        packets = encode(frames, codec, options)
        asked.append((*options.values(), sum(map(len, packets)) * 8 / 1000 * 30 / len(frames)))
        return packets

    monkeypatch.setattr(video, "encoded", watched)
    corrupt(original, "h265_crf", 5)
    assert asked[0][0].endswith("crf=41")
    corrupt(original, "h265_abr", 2)
    (_, source), (options, _) = asked[1:]
    assert options.endswith(f"bitrate={round(source / 4)}")


@pytest.mark.parametrize("name", MEMBERS["3dcc"])
def test_a_blank_picture_with_flat_depth_is_no_trouble(name):
    black = np.zeros((SIDE, SIDE, 3), np.uint8)
    assert corrupt(Original(black, np.zeros((SIDE, SIDE)), 0), name, 5).mean() < 40


def test_names_are_read_as_typed_and_unknown_ones_are_refused():
    def names(value):
        return make_config({"eval.corruptions": value}).eval.corruption_names

    assert names(["JPEG", "Fog-3D", "fog", "fog"]) == ["fog", "jpeg_compression", "fog_3d"]
    assert [len(names(x)) for x in ("all", "None", [], "ImageNet-C", "3dcc")] == [31, 0, 0, 19, 12]
    for value, message in ("fogg", r"Did you mean fog\?"), ("fog,snow", r"as \[fog, snow\]"):
        with pytest.raises(InputError, match=message):
            names(value)
    for severities in [0], [6], [], [1.5]:
        with pytest.raises(InputError, match="from 1 to 5"):
            make_config({"eval.severities": severities})
