"""One suite for every input."""

import numpy as np
import pytest
import torch

from ssl_lib.augment.augmenter import Augmenter
from ssl_lib.augment.evaluation_views import centre_view
from ssl_lib.caches.arrays import Arrays
from ssl_lib.caches.device_arrays import DeviceDataset
from ssl_lib.config.settings import Augment
from ssl_lib.data.inputs.base import InputLayout
from ssl_lib.pretrained.export import timm_config
from ssl_lib.pretrained.frozen import read_encoder
from ssl_lib.registry import INPUTS
from tests.support.samples import trial_of

EVERY = InputLayout(tuple(INPUTS.values()))


@pytest.fixture(params=INPUTS)
def channel(request):
    return INPUTS[request.param]


def stored(seed=0):
    rng = np.random.default_rng(seed)
    shapes = {each: (6, each.channels, 8, 8) for each in EVERY.inputs}
    return {x: rng.integers(0, x.max_value, shape, x.dtype, True) for x, shape in shapes.items()}


def test_its_declaration_is_consistent(channel):
    assert INPUTS[channel.name] is channel and len(channel.mean) == len(channel.std)
    assert 0 < channel.max_value <= np.iinfo(channel.dtype).max
    assert channel.is_colour == (EVERY.slice_of(channel).start < EVERY.colour_channels)


def test_every_stored_level_reaches_the_network_standardised(channel, device):
    pixels = stored()
    pixels[channel][0, :, 0, :2] = 0, channel.max_value
    dataset = DeviceDataset(Arrays(pixels, np.ones(6), np.zeros(6, int)), device)
    view = centre_view(*dataset[np.arange(6)], EVERY, 8, 1)[:, EVERY.slice_of(channel)]
    mean, std = (np.reshape(each, (-1, 1, 1)) for each in (channel.mean, channel.std))
    levels = (view.cpu().numpy() * std + mean) * channel.max_value
    assert np.array_equal(levels.round(), pixels[channel])


def test_colour_transforms_change_it_only_if_it_is_colour(channel):
    images = DeviceDataset(Arrays(stored(), np.ones(6), np.zeros(6, int)), torch.device("cpu"))

    def view(probability):
        names = "jitter_prob", "greyscale_prob", "blur_prob", "solarize_prob"
        augmenter = Augmenter(Augment(**dict.fromkeys(names, probability)), EVERY, 0, 8)
        batch = augmenter(*images[np.arange(6)], np.random.default_rng(0))
        return batch.keys[0][:, EVERY.slice_of(channel)]

    assert torch.equal(view(0), view(1)) != channel.is_colour


def test_a_trial_that_turns_it_on_learns_from_it_and_exports_it(channel, shared_cache, tmp_path):
    settings = {"data.limit": 18, "depth.source": "scenes", "train.epochs": 1}
    settings |= {channel.enabled_by: True} if channel.enabled_by else {}
    trial = trial_of("scenes", shared_cache, tmp_path, settings)
    list(trial.run())
    place = InputLayout.of(trial.config).slice_of(channel)
    assert trial.trainer.method.backbone.conv1.weight.grad[:, place].any()
    described = timm_config(read_encoder(tmp_path))["pretrained_cfg"]
    assert (described["mean"][place], described["std"][place]) == (channel.mean, channel.std)
