"""Masks, mixing, further views and small crops."""

import numpy as np
import pytest
import torch
from torchvision.transforms import v2

from ssl_lib.augment.transforms.base import ViewSpec
from ssl_lib.augment.transforms.masking import Masking, erasing_boxes
from ssl_lib.augment.transforms.mixing import Mixing
from ssl_lib.config.settings import Augment
from ssl_lib.data.inputs.base import InputLayout
from ssl_lib.device.upload import upload
from tests.support.samples import augmenter_of

EXTRAS = ["random_erasing", "cutout", "cutmix", "mixup"]


def rng():
    return np.random.default_rng(0)


def numbered(count, side, device="cpu"):
    """Every pixel of image i is i."""
    return torch.arange(count, device=device).float().view(-1, 1, 1, 1).repeat(1, 4, side, side)


def drawn(transform, settings, count, side):
    view = ViewSpec(0, side, False, side, np.ones(count), InputLayout.with_channels(4), 0)
    return transform.draw(rng(), settings, view)


def masked(view, settings):
    params = drawn(Masking, settings, len(view), view.shape[-1])
    return Masking.apply(view, upload(params, view.device))


def batch_of(count=32, dropout=0.0, views=2, **settings):
    images = torch.rand(count, 4, 20, 20, generator=torch.Generator().manual_seed(0))
    return augmenter_of(settings, dropout, 16, views)(images, np.ones(count), rng())


def test_erased_boxes_are_distributed_like_torchvisions():
    torch.manual_seed(0)
    drawn = [v2.RandomErasing().make_params([torch.empty(1, 100, 100)]) for _ in range(3000)]
    theirs = [[each[k] for k in "ijhw"] for each in drawn]
    ours, quantiles = erasing_boxes(rng(), 3000, 100, (0.02, 0.33), (0.3, 3.3)), [0.1, 0.5, 0.9]
    np.testing.assert_allclose(*(np.quantile(x, quantiles, axis=0) for x in (ours, theirs)), atol=3)


def test_random_erasing_fills_every_channel_with_noise_in_its_range(device):
    settings = Augment(extra="random_erasing", mask_prob=0.3)
    view = masked(torch.full((2000, 4, 16, 16), 9.0, device=device), settings).cpu()
    erased = view != 9
    assert (erased == erased[:, :1]).all()
    assert erased.flatten(1).any(1).float().mean() == pytest.approx(0.3, abs=0.03)
    red, depth = view[:, 0][erased[:, 0]] * 0.229 + 0.485, view[:, 3][erased[:, 3]]
    for noise in (red, depth):
        assert [noise.min(), noise.mean(), noise.max()] == pytest.approx([0, 0.5, 1], abs=0.01)


def test_cutout_zeroes_a_square_that_may_hang_over_the_edge(device):
    settings = Augment(extra="cutout", mask_prob=1)
    cut = masked(torch.ones(2000, 4, 16, 16, device=device), settings).cpu() == 0
    assert (cut == cut[:, :1]).all()
    heights, widths = cut[:, 0].any(2).sum(1), cut[:, 0].any(1).sum(1)
    assert torch.equal(cut[:, 0].sum((1, 2)), heights * widths)
    # Centres 0 to 15 give sides of 4, 5, 6, 7, then 8 nine times, then 7, 6, 5.
    assert (heights.min(), widths.max()) == (4, 8)
    assert heights.float().mean() == pytest.approx(7, abs=0.1)


@pytest.mark.parametrize("extra", ["cutmix", "mixup"])
def test_lambda_is_the_share_of_an_image_that_is_its_own(extra, device):
    view = numbered(200, 16, device)
    mixture = upload(drawn(Mixing, Augment(extra=extra), 200, 16), device)
    mixed = Mixing.apply(view, mixture)
    own, shares, partners = view[:, 0, 0, 0], mixture.shares, mixture.partners
    assert (partners != own).all() and len(partners.unique()) == 200
    expected = (shares * own + (1 - shares) * partners)[:, None].expand(-1, 4)
    torch.testing.assert_close(mixed.mean((2, 3)), expected, atol=1e-3, rtol=0)
    assert len(mixed[7].unique()) <= (2 if extra == "cutmix" else 1)
    assert len(shares.unique()) > 30


@pytest.mark.parametrize("alpha", [0.2, 1, 4])
def test_mixups_lambda_follows_beta(alpha):
    settings = Augment(extra="mixup", mix_alpha=alpha)
    shares = drawn(Mixing, settings, 20_000, 1).shares
    assert [shares.mean(), shares.var()] == pytest.approx([0.5, 1 / (8 * alpha + 4)], rel=0.04)


@pytest.mark.parametrize("extra", EXTRAS)
def test_an_extra_that_never_applies_changes_no_view(extra):
    plain, ours = batch_of(dropout=0.5), batch_of(dropout=0.5, extra=extra, mask_prob=0, mix_prob=0)
    assert all(map(torch.equal, plain.keys + plain.queries, ours.keys + ours.queries))
    assert all((mixture.shares == 1).all() for mixture in ours.mixtures)


@pytest.mark.parametrize("extra", ["cutmix", "mixup"])
def test_queries_are_mixed_and_keys_are_not(extra):
    plain, both = batch_of(), batch_of(extra=extra)
    anchor = batch_of(extra=extra, mix_target="anchor")
    assert all(map(torch.equal, both.keys + both.queries, plain.keys + anchor.queries))
    assert not any(map(torch.equal, both.queries, both.keys))
    assert (anchor.mixtures[0].shares == 1).all() and (both.mixtures[0].shares < 1).any()


@pytest.mark.parametrize("extra", EXTRAS)
def test_dropped_depth_stays_dropped_and_the_rest_in_range(extra):
    batch = batch_of(1000, dropout=0.5, extra=extra, mask_prob=1)
    for depth in (view[:, 3].flatten(1) for view in batch.queries):
        assert (depth == 0).all(1).float().mean() == pytest.approx(0.5, abs=0.05)
        assert depth.min() >= 0 and depth.max() <= 1 + 1e-6


def test_small_crops_follow_the_full_size_views_as_queries():
    batch = batch_of(views=3, small_crops=2, extra="cutmix")
    assert [view.shape[-1] for view in batch.queries] == [16, 16, 16, 8, 8]
    assert (len(batch.keys), len(batch.mixtures)) == (3, 5)
    augment = augmenter_of({"crop_min_area": 0.14, "crop_max_area": 0.5, "small_crops": 1})
    for view, expected in ((1, [0.14, 0.5]), (2, [0.05, 0.14])):
        areas = augment.draw(rng(), np.ones(3000), 500, view)["crop"][0][:, 2:].prod(1) / 500**2
        assert [areas.min(), areas.max()] == pytest.approx(expected, abs=0.005)
